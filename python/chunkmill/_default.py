"""The session behind the package's own functions."""

from ._session import Session

_session = Session()

channel_load = _session.channel_load
configure = _session.configure
each = _session.each
pmap = _session.pmap
read = _session.read
sql = _session.sql
