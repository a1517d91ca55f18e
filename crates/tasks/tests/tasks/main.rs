//! Analyses run through the public API, on real files, sockets and processes.

mod command;
mod config;
mod files;
mod kernels;
mod lab;
mod live;
mod receive_loop;
mod sources;
mod steps;
mod storage;
