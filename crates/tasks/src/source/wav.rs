//! WAV files. The samples keep the values that are stored, so those of 16 bits reach 32767.

use std::fs::File;
use std::io::{BufReader, Seek};

use hound::{SampleFormat, WavReader};

use super::arrays::{Array, Arrays, Named, deinterleave};
use crate::metadata::SAMPLE_RATE;
use crate::{BoxError, FileOptions};

struct Wav {
    file: File,
    reader: WavReader<BufReader<File>>,
    position: u64,
}

fn from_the_start(mut file: &File) -> Result<WavReader<BufReader<File>>, BoxError> {
    file.rewind()?;
    Ok(WavReader::new(BufReader::new(file.try_clone()?))?)
}

pub(super) fn open(name: &str, file: File) -> Result<Arrays, BoxError> {
    let reader = from_the_start(&file)?;
    let (spec, samples) = (reader.spec(), reader.duration());
    let array = Box::new(Wav { file, reader, position: 0 });
    let named = Named { path: String::new(), shape: vec![spec.channels.into(), samples.into()], array };
    let mut arrays = Arrays::new(name, vec![named], &FileOptions::default())?;
    arrays.metadata.insert(SAMPLE_RATE.into(), spec.sample_rate.into());
    arrays.metadata.insert("bits_per_sample".into(), spec.bits_per_sample.into());
    Ok(arrays)
}

impl Array for Wav {
    /// hound's `seek` is wrong for samples that are narrower than their slot, so this reads its way forward.
    fn read(&mut self, start: u64, len: usize, values: &mut Vec<f64>) -> Result<(), BoxError> {
        if start < self.position {
            (self.reader, self.position) = (from_the_start(&self.file)?, 0);
        }
        let spec = self.reader.spec();
        let channels = usize::from(spec.channels);
        let (passed, count) = ((start - self.position) as usize * channels, len * channels);
        let frames: Result<Vec<f64>, _> = match spec.sample_format {
            SampleFormat::Int => {
                self.reader.samples::<i32>().skip(passed).take(count).map(|it| it.map(f64::from)).collect()
            }
            SampleFormat::Float => {
                self.reader.samples::<f32>().skip(passed).take(count).map(|it| it.map(f64::from)).collect()
            }
        };
        deinterleave(&frames?, channels, values);
        self.position = start + len as u64;
        Ok(())
    }
}
