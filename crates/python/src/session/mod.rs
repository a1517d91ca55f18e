//! Answers the Python package, with one session and a connection for each request.
//!
//! A `request` comes over a `link`, with a graph of `node`s. A `call` among them runs a function, and `each` calls back.
//! Closing a connection cancels its request.

mod call;
mod each;
mod errors;
mod link;
mod node;
mod request;

use std::io;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use chunkmill_table::{Error, Session};
pub use errors::hint;
use link::Link;
use node::{Graph, Node};
use request::Request;
use serde::Deserialize;
use serde_json::json;

use crate::frame;
use crate::process::Pool;

const REPORT_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
struct Opening {
    /// Where relative paths start.
    folder: Option<PathBuf>,
    /// The lengths of the attachments, which are the body.
    attachments: Vec<usize>,
    nodes: Vec<Node>,
    request: Request,
}

/// Tells the package's first connection that there will be no session.
pub fn refuse(listener: &UnixListener, message: &str) -> io::Result<()> {
    frame::write(listener.accept()?.0, &json!({"is": "failed", "kind": "Usage", "message": message}), &[])
}

/// Answers requests until the package closes its first connection or its process ends, and then waits for them.
pub fn serve(listener: &UnixListener, session: &Session, pool: Pool) -> io::Result<()> {
    let (lifeline, parent, pool) =
        (listener.accept()?.0, std::os::unix::process::parent_id(), Arc::new(pool));
    frame::write(&lifeline, &json!({"is": "done"}), &[])?;
    lifeline.set_read_timeout(Some(REPORT_INTERVAL))?;
    let (listener, own, requests) = (listener.try_clone()?, session.clone(), Arc::new(()));
    let (counted, workers) = (Arc::downgrade(&requests), Arc::downgrade(&pool));
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let (session, held) = (own.clone(), counted.upgrade().zip(workers.upgrade()));
            thread::spawn(move || held.map(|(_counted, pool)| answer(&socket, &session, pool)));
        }
    });
    // A fork of the package's process holds the connection open too.
    let is_quiet =
        |error: io::Error| matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted);
    while io::Read::read(&mut &lifeline, &mut [0]).is_err_and(is_quiet)
        && std::os::unix::process::parent_id() == parent
    {}
    session.interrupt();
    // They clear away what they have half written.
    for _ in (0..100).take_while(|_| Arc::strong_count(&requests) > 1) {
        thread::sleep(REPORT_INTERVAL / 20);
    }
    Ok(())
}

fn answer(socket: &UnixStream, session: &Session, pool: Arc<Pool>) -> io::Result<()> {
    let (Opening { folder, attachments, nodes, request }, body) = match frame::read(socket) {
        Ok(opening) => opening,
        Err(cause) => {
            return frame::write(socket, &errors::describe(&Error::Usage(cause.to_string())).0, &[]);
        }
    };
    folder.iter().try_for_each(std::env::set_current_dir)?;
    let mut rest = &body[..];
    let attachments =
        attachments.into_iter().filter_map(|length| rest.split_off(..length).map(<[u8]>::to_vec));
    let link = Arc::new(Link::new(socket.try_clone()?, attachments.collect()));
    let graph = Graph { nodes: nodes.into(), link: link.clone(), pool };
    let running = session.start(move |session| request.run(&graph, session));
    let handle = running.handle().clone();
    thread::scope(|scope| {
        scope.spawn(|| {
            _ = link.listen(socket);
            handle.cancel();
        });
        let (mut told, mut is_finished) = (0, false);
        while !is_finished {
            is_finished = handle.wait_timeout(REPORT_INTERVAL);
            let (notes, progress) = (handle.notes(), handle.progress());
            let (read, total) = (progress.bytes_read, progress.bytes_total);
            _ = link
                .tell(&json!({"is": "progress", "notes": notes[told..], "read": read, "total": total}), &[]);
            told = notes.len();
        }
        // A panic has been printed, and must still end the request.
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| running.wait()));
        _ = match outcome {
            Ok(Ok(result)) => link.tell(&json!({"is": "done", "result": result}), &[]),
            Ok(Err(error)) => {
                let (header, body) = errors::describe(&error);
                link.tell(&header, body)
            }
            Err(_) => link
                .tell(&json!({"is": "failed", "kind": "Internal", "message": "the engine has failed"}), &[]),
        };
        // The package may still be answering a question, so it is the one to close.
        socket.shutdown(Shutdown::Write)
    })
}
