//! The same queries and loaders on Apache Ballista
