//! A kernel in another program.

use crate::config::Input;
use crate::program::{self, Program, Reply};
use crate::{BoxError, Chunk, Kernel, Layout, Output, Rows, Setup, TaskInfo};

pub(crate) struct Command(Program);

impl Command {
    pub fn new(setup: &Setup) -> Result<Self, BoxError> {
        Program::start(setup.params()?, setup.folder()).map(Self)
    }
}

impl Kernel for Command {
    fn layout(&self) -> Layout {
        Layout::new(Rows::Free)
    }

    fn calculate(&self, chunk: &Chunk, task: &TaskInfo) -> Result<Output, BoxError> {
        let mut metadata = program::request_metadata(chunk.meta(), &task.params, chunk.source_metadata());
        metadata.insert("task".into(), task.name().into());
        let names = task.channels().iter().map(|&index| &chunk.channel_names()[index]);
        if task.input == Input::Samples {
            return output(self.0.ask(
                names,
                task.channels().iter().map(|&index| chunk.channel(index)),
                metadata,
            )?);
        }
        let spectra = chunk.spectra()?;
        metadata.insert("segments".into(), spectra.segments().to_string());
        metadata.insert("frequencies".into(), serde_json::to_string(&spectra.stft().frequencies())?);
        let parts =
            |&index| Ok(spectra.channel(index)?.iter().flat_map(|value| [value.re, value.im]).collect());
        let columns = task.channels().iter().map(parts).collect::<Result<Vec<Vec<f64>>, BoxError>>()?;
        output(self.0.ask(names, columns.iter().map(Vec::as_slice), metadata)?)
    }
}

fn output(mut reply: Reply) -> Result<Output, BoxError> {
    let Some(shape) = reply.schema.metadata().get("shape") else {
        let rows = (0..reply.rows()).flat_map(|row| reply.columns.iter().map(move |column| column[row]));
        return Output::named(reply.schema.fields().iter().map(|field| field.name()), rows.collect());
    };
    let shape = serde_json::from_str(shape)
        .map_err(|_| format!("the reply's shape is {shape}, not a list such as [2, 3]"))?;
    match &mut reply.columns[..] {
        [values] => Output::with_shape(shape, std::mem::take(values)),
        _ => Err("a reply with a shape has one column".into()),
    }
}
