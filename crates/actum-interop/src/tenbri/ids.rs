//! Finds a repeated entry id without holding every id in memory.
//!
//! A long stream's ids are dealt into temporary files by hash, so equal ids share a file and each
//! file can be searched alone.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, BufWriter, Read, Seek, Write};

use super::entry::Id;

const IN_MEMORY: usize = 1 << 19;
const FILES: u64 = 64;

/// An id and then a position, both big-endian, so that sorting groups ids in order of position.
type Sighting = [u8; 24];

#[derive(Default)]
pub(super) struct Ids {
    recent: Vec<Sighting>,
    files: Vec<BufWriter<File>>,
    hasher: foldhash::quality::RandomState,
}

impl Ids {
    pub fn add(&mut self, id: Id, position: u64) -> io::Result<()> {
        let mut sighting = [0; 24];
        sighting[..16].copy_from_slice(&id.to_be_bytes());
        sighting[16..].copy_from_slice(&position.to_be_bytes());
        self.recent.push(sighting);
        if self.recent.len() == IN_MEMORY { self.spill() } else { Ok(()) }
    }

    /// The position of the first entry whose id came before.
    pub fn first_repeat(mut self) -> io::Result<Option<u64>> {
        if self.files.is_empty() {
            return Ok(first_repeat(&mut self.recent));
        }
        self.spill()?;
        let mut repeats = Vec::new();
        for file in self.files {
            let (mut file, mut bytes) = (file.into_inner()?, Vec::new());
            file.rewind()?;
            file.read_to_end(&mut bytes)?;
            repeats.extend(first_repeat(bytes.as_chunks_mut().0));
        }
        Ok(repeats.into_iter().min())
    }

    fn spill(&mut self) -> io::Result<()> {
        for _ in self.files.len() as u64..FILES {
            self.files.push(BufWriter::new(tempfile::tempfile()?));
        }
        self.recent.drain(..).try_for_each(|sighting| {
            self.files[(self.hasher.hash_one(&sighting[..16]) % FILES) as usize]
                .write_all(&sighting)
        })
    }
}

fn first_repeat(sightings: &mut [Sighting]) -> Option<u64> {
    sightings.sort_unstable();
    let repeats = sightings.windows(2).filter(|pair| pair[0][..16] == pair[1][..16]);
    repeats.filter_map(|pair| pair[1].last_chunk().copied().map(u64::from_be_bytes)).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_repeat_is_found_after_ids_have_gone_to_disk() {
        let (mut ids, count) = (Ids::default(), IN_MEMORY as u64 + 10);
        (0..count).for_each(|position| ids.add(position.into(), position).unwrap());
        assert!(ids.recent.len() == 10 && !ids.files.is_empty());
        ids.add(9, count).unwrap();
        ids.add(3, count + 1).unwrap();
        assert_eq!(ids.first_repeat().unwrap(), Some(count));
    }
}
