//! From text in any encoding to UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};
use oem_cp::code_table::{DECODING_TABLE_CP437, DECODING_TABLE_CP850, DECODING_TABLE_CP852};

const CHUNK_BYTES: usize = 32 << 10;
/// Stands for bytes that mean nothing in their encoding. It is not UTF-8, so the check that every record gets finds it.
const INVALID: u8 = 0xff;

/// An encoding other than UTF-8.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Charset {
    Standard(&'static Encoding),
    /// A code page of DOS, which the Encoding Standard leaves out.
    Dos(&'static str, &'static [char; 128]),
}

impl Charset {
    /// Looks up a label of the Encoding Standard, or Python's or Windows' name for the same. UTF-8 is `Some(None)`.
    pub fn named(label: &str) -> Option<Option<Self>> {
        let bare = label.trim().to_ascii_lowercase().replace(['-', '_'], "");
        let standard = match bare.as_str() {
            // The standard takes ASCII for windows-1252, in which no byte is wrong.
            "ascii" | "usascii" | "utf8sig" | "utf8bom" | "cp65001" => "utf-8",
            "cp437" | "ibm437" => return Some(Some(Self::Dos("cp437", &DECODING_TABLE_CP437))),
            "cp850" | "ibm850" => return Some(Some(Self::Dos("cp850", &DECODING_TABLE_CP850))),
            "cp852" | "ibm852" => return Some(Some(Self::Dos("cp852", &DECODING_TABLE_CP852))),
            "utf16" | "utf16le" => "utf-16le",
            "utf16be" => "utf-16be",
            "cp874" => "windows-874",
            "cp932" | "shiftjis" => "shift_jis",
            "cp936" => "gbk",
            "cp949" | "euckr" => "euc-kr",
            "cp950" => "big5",
            "eucjp" => "euc-jp",
            "macroman" => "macintosh",
            bare => bare,
        };
        let labels = [standard, label, &label.replace('_', "-")];
        labels.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())).map(Self::of)
    }

    fn of(encoding: &'static Encoding) -> Option<Self> {
        (encoding != encoding_rs::UTF_8).then_some(Self::Standard(encoding))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Standard(encoding) => encoding.name(),
            Self::Dos(name, _) => name,
        }
    }
}

/// Text without its byte order mark, which overrides the charset that was given. UTF-8 passes through unchecked.
pub(crate) struct Transcoder<R> {
    bytes: R,
    charset: Option<Charset>,
    decoder: Option<Decoder>,
    /// The first bytes, until they show whether there is a mark.
    head: Option<Vec<u8>>,
    text: Cursor<Vec<u8>>,
    is_drained: bool,
}

impl<R: Read> Transcoder<R> {
    pub fn new(bytes: R, charset: Option<Charset>) -> Self {
        Self {
            bytes,
            charset,
            decoder: None,
            head: Some(Vec::new()),
            text: Cursor::default(),
            is_drained: false,
        }
    }

    /// The name of the encoding, unless it is UTF-8. It is known once something has been read.
    pub fn encoding(&self) -> Option<&'static str> {
        self.charset.map(Charset::name)
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        let mut chunk = vec![0; if self.head.is_some() { 3 } else { CHUNK_BYTES }];
        let count = self.bytes.read(&mut chunk)?;
        chunk.truncate(count);
        self.is_drained = count == 0;
        if let Some(mut head) = self.head.take() {
            head.append(&mut chunk);
            if matches!(head[..], [0xef | 0xfe | 0xff] | [0xef, 0xbb]) && !self.is_drained {
                self.head = Some(head);
                return Ok(());
            }
            let mark = Encoding::for_bom(&head);
            self.charset = mark.map_or(self.charset, |(encoding, _)| Charset::of(encoding));
            chunk = head.split_off(mark.map_or(0, |(_, length)| length));
        }
        self.text = Cursor::new(match self.charset {
            None => chunk,
            Some(Charset::Dos(_, table)) => oem_cp::decode_string_complete_table(&chunk, table).into_bytes(),
            Some(Charset::Standard(encoding)) => {
                let decoder = self.decoder.get_or_insert_with(|| encoding.new_decoder_without_bom_handling());
                decode(decoder, &chunk, self.is_drained)
            }
        });
        Ok(())
    }
}

fn decode(decoder: &mut Decoder, mut bytes: &[u8], is_last: bool) -> Vec<u8> {
    let (mut text, mut room) = (Vec::with_capacity(2 * bytes.len()), [0; 4096]);
    loop {
        let (result, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut room, is_last);
        bytes = &bytes[read..];
        text.extend_from_slice(&room[..written]);
        match result {
            DecoderResult::InputEmpty => return text,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => text.push(INVALID),
        }
    }
}

impl<R: Read> Read for Transcoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.text.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.is_drained {
                return Ok(count);
            }
            if self.head.is_none() && self.charset.is_none() {
                return self.bytes.read(buffer);
            }
            self.read_chunk()?;
        }
    }
}
