"""The manual's Python, as a script and in a Jupyter kernel."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel


def blocks(page):
    """Each with what it prints, which is in its comments that start with `#>`."""
    found = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert found
    return [(code, "".join(re.findall(r"#> (.*\n)", code))) for code in found]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/guide-python.md"])
def test_a_page_prints_what_it_shows(project, page):
    code, shown = map("".join, zip(*blocks(project / page), strict=True))
    Path("page.py").write_text(code)
    ran = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stdout) == (0, shown), ran.stderr


def test_a_notebook_runs_the_guide_and_goes_on_after_an_interrupt(project):
    manager, client = start_new_kernel(startup_timeout=120)

    def cell(code, on_message=lambda message: None):
        messages = []
        reply = client.execute_interactive(code, timeout=120, output_hook=lambda it: (messages.append(it), on_message(it)))
        return reply["content"], [message["content"] for message in messages]

    try:
        for code, shown in blocks(project / "docs/guide-python.md"):
            reply, outputs = cell(code)
            assert reply["status"] == "ok", reply
            assert "".join(it["text"] for it in outputs if it.get("name") == "stdout") == shown

        def interrupt_at_the_bar(message):
            if message["msg_type"] == "display_data" and "<progress" in message["content"]["data"]["text/html"]:
                manager.interrupt_kernel()

        slow = "import time\ncm.read('sample/sales').map(lambda row: time.sleep(1000)).to_pandas()"
        assert cell(slow, interrupt_at_the_bar)[0]["ename"] == "KeyboardInterrupt"
        _, outputs = cell("cm.read('sample/sales').map(lambda row: {'shop': row['store'].upper()})")
        assert any("<td>NORTH</td>" in it.get("data", {}).get("text/html", "") for it in outputs)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
