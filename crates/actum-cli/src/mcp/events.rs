//! Reading server-sent events as they pass, without holding them up.

/// The state of one event stream between chunks.
#[derive(Default)]
pub struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
    after_return: bool,
    /// Whether an event has had an id, by which the client can ask for the rest of a broken stream.
    pub resumable: bool,
}

impl Events {
    /// Calls `each` with the data of every event that `chunk` completes.
    pub fn feed(&mut self, chunk: &[u8], mut each: impl FnMut(&[u8])) {
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let after_return = std::mem::replace(&mut self.after_return, piece.ends_with(b"\r"));
            match piece {
                b"\n" if after_return => {}
                [rest @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(rest);
                    self.end_line(&mut each);
                }
                _ => self.line.extend_from_slice(piece),
            }
        }
    }

    fn end_line(&mut self, each: &mut impl FnMut(&[u8])) {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if let Some(id) = line.strip_prefix(b"id:") {
            self.resumable = !id.trim_ascii().is_empty();
        } else if line.is_empty() && !self.data.is_empty() {
            each(&std::mem::take(&mut self.data));
        }
    }
}
