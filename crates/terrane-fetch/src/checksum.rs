//! Checksums of files and packages. A provider can take seconds to hash, so each file's is remembered.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use sha2::digest::Output;
use sha2::{Digest, Sha256};

/// A file could change again within one tick of a coarse clock and keep its times, so one this new is not remembered.
const TOO_NEW: Duration = Duration::from_secs(2);
/// Longer than a tick of any file system whose times have fractions of a second.
const FINE_TICK: Duration = Duration::from_millis(20);
/// A file of this size takes about as long to hash as [`FINE_TICK`].
const LARGE_FILE: u64 = 32 << 20;
/// Takes some milliseconds to hash, so that a reader that must wait for a core does not hold the hashing up.
const CHUNK: usize = 4 << 20;

/// Who wrote a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    Anyone,
    /// terrane, which has set its modification time into the past. Any later write changes that time, however soon it
    /// comes, so the checksum can be cached at once.
    Unpacker,
}

pub(crate) struct Checksums {
    /// The user's own cache, and never a plugin cache: whoever can write here can have any file pass for another.
    cache: Option<PathBuf>,
    /// What this run has found, by each file's [`place`] and [`stamp`]. It serves where the cache cannot be written.
    found: Mutex<HashMap<(String, String), [u8; 32]>>,
}

impl Checksums {
    pub(crate) fn new(cache: Option<PathBuf>) -> Self {
        Self { cache, found: Mutex::default() }
    }

    /// The SHA-256 of a file. What is remembered holds while its device, inode, size and times are the same; one of
    /// those is the time of its last change of any kind, which a user cannot set.
    pub(crate) fn of_file(&self, path: &Path) -> io::Result<[u8; 32]> {
        self.of_file_from(path, Writer::Anyone)
    }

    fn of_file_from(&self, path: &Path, writer: Writer) -> io::Result<[u8; 32]> {
        // Reading a pipe or a device might never end.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other(format!("{} is not a regular file", path.display())));
        }
        let file = File::open(path)?;
        let before = file.metadata()?;
        if let Some(digest) = self.recall(&before) {
            return Ok(digest);
        }

        let began = SystemTime::now();
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(before.ctime().try_into().unwrap_or(0));
        let is_dated_back = writer == Writer::Unpacker && before.modified()? + TOO_NEW < began;
        let mut is_settled = is_dated_back || changed + TOO_NEW < began;
        // A CI job runs `init` as soon as it has restored its providers. Waiting out the tick is quicker than hashing
        // them again for each step.
        if !is_settled && before.size() >= LARGE_FILE && before.ctime_nsec() != 0 {
            thread::sleep(FINE_TICK);
            is_settled = true;
        }
        let span = tracing::trace_span!(target: "profile", "work", what = "Hash a provider's file");
        let digest: [u8; 32] = span.in_scope(|| hash::<Sha256>(&file))?.into();
        if is_settled {
            self.note(&before, digest);
        }
        Ok(digest)
    }

    fn recall(&self, file: &Metadata) -> Option<[u8; 32]> {
        let found = self.found.lock().get(&(place(file), stamp(file))).copied();
        found.or_else(|| fs::read(self.entry(file)?).ok()?.strip_prefix(stamp(file).as_bytes())?.try_into().ok())
    }

    fn note(&self, file: &Metadata, digest: [u8; 32]) {
        self.found.lock().insert((place(file), stamp(file)), digest);
        if let Some(entry) = self.entry(file) {
            // Failing to remember only costs time.
            let _ = remember(&entry, &[stamp(file).as_bytes(), &digest].concat());
        }
    }

    fn entry(&self, file: &Metadata) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join("checksums-v1").join(place(file)))
    }

    /// Makes a hard link to a file that terrane has unpacked. That counts as a change of the file, so a checksum that
    /// held just before is remembered anew.
    pub(crate) fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let before = from.metadata()?;
        let known = self.recall(&before);
        fs::hard_link(from, to)?;
        let after = to.metadata()?;
        let modified = before.modified()?;
        let is_unwritten = place(&after) == place(&before) && after.size() == before.size();
        if let Some(digest) = known
            && is_unwritten
            && after.modified()? == modified
            && modified + TOO_NEW < SystemTime::now()
        {
            self.note(&after, digest);
        }
        Ok(())
    }

    /// The `h1:` hash of an unpacked package: a digest of the sorted list of its files and their digests.
    pub(crate) fn of_package(&self, directory: &Path, writer: Writer) -> io::Result<String> {
        let mut names = Vec::new();
        list_files(directory, "", &mut names)?;
        names.sort();
        let mut listing = Sha256::new();
        for name in names {
            listing.update(format!("{}  {name}\n", hex::encode(self.of_file_from(&directory.join(&name), writer)?)));
        }
        Ok(format!("h1:{}", BASE64_STANDARD.encode(listing.finalize())))
    }

    /// Notes that the archive whose hash is `zh` unpacks to files whose hash is `h1`.
    pub(crate) fn remember_content(&self, zh: &str, h1: &str) {
        if let Some(entry) = self.content_entry(zh) {
            // Failing to remember only costs a download.
            let _ = remember(&entry, h1.as_bytes());
        }
    }

    /// The `h1:` hash of what the archive with the hash `zh` holds, if it was ever unpacked here.
    pub(crate) fn content_of(&self, zh: &str) -> Option<String> {
        fs::read_to_string(self.content_entry(zh)?).ok()
    }

    fn content_entry(&self, zh: &str) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join("archives-v1").join(zh.strip_prefix("zh:").filter(|hex| is_sha256(hex))?))
    }
}

/// The `zh:` hash of a zip archive.
pub(crate) fn of_archive(archive: &File) -> io::Result<String> {
    Ok(format!("zh:{}", hex::encode(hash::<Sha256>(archive)?)))
}

/// Whether `text` is a well-formed `h1:` or `zh:` hash.
pub(crate) fn is_known_hash(text: &str) -> bool {
    match text.split_once(':') {
        Some(("h1", digest)) => BASE64_STANDARD.decode(digest).is_ok_and(|digest| digest.len() == 32),
        Some(("zh", digest)) => is_sha256(digest),
        _ => false,
    }
}

pub(crate) fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The digest of a whole file.
pub(crate) fn hash<D: Digest>(mut file: &File) -> io::Result<Output<D>> {
    file.rewind()?;
    let mut digest = D::new();
    if file.metadata()?.len() >= LARGE_FILE {
        read_ahead(file, |chunk| digest.update(chunk))?;
    } else {
        let mut reader = BufReader::with_capacity(256 << 10, file);
        while let chunk @ [_, ..] = reader.fill_buf()? {
            digest.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
    }
    Ok(digest.finalize())
}

/// Gives `take` the rest of `file` in chunks. Another thread reads them, as copying is a sixth of the cost of hashing.
fn read_ahead(file: &File, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    thread::scope(|scope| {
        let (to_reader, empty) = mpsc::channel::<Vec<u8>>();
        let (to_taker, full) = mpsc::channel();
        let reader = thread::Builder::new().name("file-reader".into()).spawn_scoped(scope, move || {
            for mut chunk in empty {
                chunk.clear();
                if file.take(CHUNK as u64).read_to_end(&mut chunk)? == 0 || to_taker.send(chunk).is_err() {
                    break;
                }
            }
            Ok(())
        })?;
        // The reader may have reached the end, and then takes no more buffers.
        for _ in 0..4 {
            let _ = to_reader.send(Vec::with_capacity(CHUNK));
        }
        for chunk in full {
            take(&chunk);
            let _ = to_reader.send(chunk);
        }
        reader.join().map_err(|_| io::Error::other("the file could not be read"))?
    })
}

/// Which file it is, under any of its names.
fn place(file: &Metadata) -> String {
    format!("{}-{}", file.dev(), file.ino())
}

/// What must be unchanged for a file's cached checksum to hold.
fn stamp(file: &Metadata) -> String {
    format!("{} {}.{} {}.{}\n", file.size(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
}

fn remember(entry: &Path, content: &[u8]) -> io::Result<()> {
    let directory = entry.parent().unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(content)?;
    file.persist(entry)?;
    Ok(())
}

fn list_files(directory: &Path, prefix: &str, names: &mut Vec<String>) -> io::Result<()> {
    for entry in directory.read_dir()? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.file_type()?.is_dir() {
            list_files(&entry.path(), &format!("{name}/"), names)?;
        } else {
            names.push(name);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    /// A new file that is large, and does not end where a chunk does.
    fn large_file(path: &Path) -> File {
        let file = File::create(path).unwrap();
        for (number, offset) in (0..LARGE_FILE + 7).step_by(100_003).enumerate() {
            file.write_all_at(&number.to_be_bytes(), offset).unwrap();
        }
        file.set_len(LARGE_FILE + 7).unwrap();
        file
    }

    fn sha256(path: &Path) -> [u8; 32] {
        Sha256::digest(fs::read(path).unwrap()).into()
    }

    #[test]
    fn a_large_file_that_was_just_written_is_remembered_until_it_changes() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("provider");
        let file = large_file(&path);
        let next_run = || Checksums::new(Some(directory.path().join("cache")));
        assert_eq!(next_run().of_file(&path).unwrap(), sha256(&path));
        assert_eq!(next_run().recall(&file.metadata().unwrap()), Some(sha256(&path)));

        let modified = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(b"edit", 50).unwrap();
        file.set_modified(modified).unwrap();
        assert_eq!(next_run().of_file(&path).unwrap(), sha256(&path));
    }

    #[test]
    fn a_device_is_not_hashed() {
        let directory = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/dev/null", directory.path().join("provider")).unwrap();
        assert!(Checksums::new(None).of_package(directory.path(), Writer::Anyone).is_err());
    }

    #[test]
    fn a_run_without_a_cache_remembers_for_itself() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("provider");
        let file = large_file(&path);
        let checksums = Checksums::new(None);
        checksums.of_file(&path).unwrap();
        assert_eq!(checksums.recall(&file.metadata().unwrap()), Some(sha256(&path)));
    }

    #[test]
    fn a_hard_link_keeps_a_checksum_only_if_it_still_held() {
        let directory = tempfile::tempdir().unwrap();
        let [path, first, second] = ["provider", "first", "second"].map(|name| directory.path().join(name));
        let file = large_file(&path);
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let checksums = Checksums::new(None);
        checksums.of_file(&path).unwrap();

        checksums.hard_link(&path, &first).unwrap();
        assert_eq!(checksums.recall(&first.metadata().unwrap()), Some(sha256(&path)));

        file.write_all_at(b"edit", 50).unwrap();
        checksums.hard_link(&path, &second).unwrap();
        assert_eq!(checksums.of_file(&second).unwrap(), sha256(&path));
    }
}
