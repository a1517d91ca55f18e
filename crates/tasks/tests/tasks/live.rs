//! Senders that are cut off, fall silent or carry on.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use arrow_ipc::writer::StreamWriter;
use chunkmill_tasks::{Analysis, Listener, Mode, Monitor, Pace, Registry, Report, Result, Sender};

use crate::lab::{Lab, SOURCE, STATS, assert_fails, incomplete, noise, pool, visible_files};

const NORMALIZE: &str = "[[preprocess]]\nstep = 'normalize'\noffset = [0.12, 0.25]\nmask = false\n";

struct Receiver {
    address: String,
    notes: mpsc::Receiver<String>,
    run: JoinHandle<Result<Report>>,
}

impl Receiver {
    /// `keys` go on the `[source]` table.
    fn start(lab: &Lab, keys: &str, mode: Mode) -> Self {
        let text = format!("{SOURCE}{keys}\n{STATS}").replace("path = 'shot.npy'", "listen = '127.0.0.1:0'");
        let analysis = Analysis::new(lab.config(&text).unwrap(), &Registry::new(), mode).unwrap();
        let (listener, (noted, notes)) = (Listener::bind("127.0.0.1:0", &[]).unwrap(), mpsc::channel());
        let address = listener.address().to_string();
        let run = thread::spawn(move || {
            let source = listener.accept(analysis.config(), move |note| _ = noted.send(note.to_owned()))?;
            analysis.run(Box::new(source), &pool(), &Monitor::new())
        });
        Self { address, notes, run }
    }

    /// Sends some samples as a program of one's own would, and leaves the stream open.
    fn feed(&self, signal: &[Vec<f64>], samples: Range<usize>, says_where: bool) -> StreamWriter<TcpStream> {
        let column = |(index, channel): (usize, &Vec<f64>)| {
            (index.to_string(), Arc::new(Float64Array::from(channel[samples.clone()].to_vec())) as ArrayRef)
        };
        let batch = RecordBatch::try_from_iter(signal.iter().enumerate().map(column)).unwrap();
        let metadata = says_where.then(|| ("first_sample".to_owned(), samples.start.to_string()));
        let schema = batch.schema().as_ref().clone().with_metadata(metadata.into_iter().collect());
        let mut stream = StreamWriter::try_new(TcpStream::connect(&self.address).unwrap(), &schema).unwrap();
        // A refusal may come first.
        _ = stream.write(&batch);
        stream
    }

    fn wait_for(&self, part: &str) {
        assert!(self.notes.iter().any(|note| note.contains(part)), "no note has `{part}`");
    }

    fn end(self) -> Result<Report> {
        self.run.join().unwrap()
    }
}

/// The results of a run on the file.
fn expected(signal: &[Vec<f64>], keys: &str) -> Vec<(String, Vec<u8>)> {
    let lab = Lab::new(signal);
    lab.run(&format!("{SOURCE}{keys}\n{STATS}")).unwrap();
    results(&lab)
}

fn results(lab: &Lab) -> Vec<(String, Vec<u8>)> {
    visible_files(&lab.path("results/stats"))
}

fn without(mut files: Vec<(String, Vec<u8>)>, chunks: Range<usize>) -> Vec<(String, Vec<u8>)> {
    files.drain(chunks);
    files
}

#[test]
fn a_sender_replays_a_file_at_the_rate_of_its_receiver() {
    let signal = noise(3, 300);
    let lab = Lab::new(&signal);
    let (receiver, started) = (Receiver::start(&lab, NORMALIZE, Mode::Fresh), Instant::now());
    drop(TcpStream::connect(&receiver.address).unwrap());
    let sender = Sender { pace: Pace::ReceiverRate, ..Sender::to(&receiver.address) };
    assert_eq!(sender.send(&mut *lab.source(), drop, |_| {}).unwrap(), 300);
    assert!(started.elapsed() >= Duration::from_millis(300));
    assert!(receiver.end().unwrap().is_complete() && results(&lab) == expected(&signal, NORMALIZE));
}

/// Passes connections on to `address`, and cuts each of the first ones after so many bytes.
fn cutting_proxy(address: String, cuts: Vec<u64>) -> String {
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = port.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for bytes in cuts.into_iter().chain([u64::MAX]) {
            let (near, far) = (port.accept().unwrap().0, TcpStream::connect(&address).unwrap());
            thread::scope(|scope| {
                scope.spawn(|| io::copy(&mut &far, &mut &near));
                if io::copy(&mut (&near).take(bytes), &mut &far).is_ok_and(|copied| copied == bytes) {
                    [&near, &far].iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
                }
            });
        }
    });
    own
}

#[test]
fn a_sender_that_is_cut_off_comes_back_and_nothing_is_lost() {
    let signal = noise(3, 1250);
    let (lab, steps) = (Lab::new(&signal), "[[preprocess]]\nstep = 'lowpass'\ncutoff = 99");
    let receiver = Receiver::start(&lab, steps, Mode::Fresh);
    let proxy = cutting_proxy(receiver.address.clone(), vec![9000, 20, 3000, 29_000]);
    assert_eq!(Sender::to(&proxy).send(&mut *lab.source(), drop, |_| {}).unwrap(), 1250);
    receiver.wait_for("the sender is back, and goes on at sample 256");
    assert!(receiver.end().unwrap().is_complete() && results(&lab) == expected(&signal, steps));
}

#[test]
fn samples_that_a_cut_lost_are_a_gap_and_no_other_signal_can_take_its_place() {
    let signal = noise(2, 800);
    let lab = Lab::new(&signal);
    let receiver = Receiver::start(&lab, "", Mode::Fresh);
    // The first connection is never closed, as when a cable is pulled.
    let _dead = receiver.feed(&signal, 0..250, true);
    let _lost = receiver.feed(&signal, 250..300, false);
    receiver.wait_for("must give its first_sample");
    assert_fails(
        Sender::to(&receiver.address).send(&mut *lab.source(), drop, |_| {}),
        "taking another signal",
    );
    receiver.feed(&signal, 430..800, true).finish().unwrap();
    receiver.wait_for("without the 180 samples from 250 on");
    assert!(!receiver.end().unwrap().is_complete());
    assert_eq!(lab.json("results/report.json")["gaps"], serde_json::json!([{"start": 2, "end": 5}]));
    assert!(results(&lab) == without(expected(&signal, ""), 2..5));
}

#[test]
fn a_resumed_run_takes_up_an_instrument_that_has_carried_on() {
    let signal = noise(2, 900);
    let (lab, keys) = (Lab::new(&signal), format!("reconnect = 0\n{NORMALIZE}"));
    let crashed = Receiver::start(&lab, &keys, Mode::Fresh);
    drop(crashed.feed(&signal, 0..350, true));
    assert_eq!(incomplete(crashed.end()).succeeded, 3);

    let unplaced = Receiver::start(&lab, &keys, Mode::Resume);
    _ = unplaced.feed(&signal, 550..900, false).finish();
    assert_fails(unplaced.end(), "must give its first_sample");

    let resumed = Receiver::start(&lab, &keys, Mode::Resume);
    let sender = Sender { first_sample: 550, ..Sender::to(&resumed.address) };
    assert_eq!(sender.send(&mut *lab.source(), drop, |_| {}).unwrap(), 350);
    let report = resumed.end().unwrap();
    assert_eq!(
        (report.resumed, report.succeeded, report.gaps.len(), report.gaps[0].clone()),
        (3, 3, 1, 3..6)
    );
    assert!(results(&lab) == without(expected(&signal, NORMALIZE), 3..6));

    assert!(lab.resume(&format!("{SOURCE}{NORMALIZE}{STATS}")).unwrap().is_complete());
    assert!(results(&lab) == expected(&signal, NORMALIZE));
}

#[test]
fn a_live_replay_of_a_changed_signal_is_not_mixed_in() {
    let mut signal = noise(1, 400);
    let lab = Lab::new(&signal);
    lab.run(&format!("{SOURCE}num_chunks = 3\n{STATS}")).unwrap();
    signal[0][150] = 0.0;
    let receiver = Receiver::start(&lab, "", Mode::Resume);
    _ = receiver.feed(&signal, 0..400, false).finish();
    assert_fails(receiver.end(), "another signal (chunk 1 differs)");
    assert!(!lab.path("results/stats/000003.npy").exists());
}

#[test]
fn a_silent_sender_is_given_up_after_the_idle_timeout() {
    let signal = noise(1, 250);
    let lab = Lab::new(&signal);
    let receiver = Receiver::start(&lab, "idle_timeout = 2\nreconnect = 0.1", Mode::Fresh);
    let mut silent = receiver.feed(&signal, 0..250, false);
    silent.get_mut().write_all(&[0xff]).unwrap();
    let problem = incomplete(receiver.end()).source_error.unwrap();
    assert!(problem.contains("the sender was silent for 2s, and the sender did not come back"), "{problem}");
}

#[test]
fn a_run_that_wants_only_a_part_ends_its_sender_well() {
    let signal = noise(2, 200_000);
    let (lab, keys) = (Lab::new(&signal), format!("time_range = [0.4, 9]\nnum_chunks = 2\n{NORMALIZE}"));
    let receiver = Receiver::start(&lab, &keys, Mode::Fresh);
    Sender::to(&receiver.address).send(&mut *lab.source(), drop, |_| {}).unwrap();
    assert!(receiver.end().unwrap().is_complete() && results(&lab) == expected(&signal, &keys));
}
