//! Analyses run through the public API, on real files, sockets and processes.

mod command;
mod config;
mod kernels;
mod lab;
mod receive_loop;
mod sources;
mod storage;
