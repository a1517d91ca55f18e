//! Analyses run through the public API, on real files, sockets and processes.

#[cfg(unix)]
mod command;
mod config;
mod kernels;
mod lab;
mod receive_loop;
mod sources;
mod storage;
