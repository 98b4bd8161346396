//! Checksums of files and packages. A provider can take seconds to hash, so each file's is remembered.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

/// A file could change again within one tick of a coarse clock and keep its times, so one this new is not remembered.
const TOO_NEW: Duration = Duration::from_secs(2);

pub(crate) struct Checksums {
    memory: Option<PathBuf>,
}

impl Checksums {
    pub(crate) fn new(cache: Option<PathBuf>) -> Self {
        Self { memory: cache.map(|cache| cache.join("checksums-v1")) }
    }

    /// The SHA-256 of a file. What is remembered holds while its device, inode, size and times are the same; one of
    /// those is the time of its last change of any kind, which a user cannot set.
    pub(crate) fn of_file(&self, path: &Path) -> io::Result<[u8; 32]> {
        let file = File::open(path)?;
        let (before, began) = (file.metadata()?, SystemTime::now());
        let entry = self.memory.as_ref().map(|memory| memory.join(format!("{}-{}", before.dev(), before.ino())));
        let remembered = entry.as_ref().and_then(|entry| fs::read(entry).ok()).unwrap_or_default();
        if let Some(digest) = remembered.strip_prefix(stamp(&before).as_bytes()).and_then(|rest| rest.try_into().ok()) {
            return Ok(digest);
        }

        let digest = hash(&file)?;
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(before.ctime().try_into().unwrap_or(0));
        if let Some(entry) = entry.filter(|_| changed + TOO_NEW < began) {
            // Failing to remember only costs time.
            let _ = remember(&entry, &[stamp(&before).as_bytes(), &digest].concat());
        }
        Ok(digest)
    }

    /// The `h1:` hash of an unpacked package: a digest of the sorted list of its files and their digests.
    pub(crate) fn of_package(&self, directory: &Path) -> io::Result<String> {
        let mut names = Vec::new();
        list_files(directory, "", &mut names)?;
        names.sort();
        let mut listing = Sha256::new();
        for name in names {
            listing.update(format!("{}  {name}\n", hex(&self.of_file(&directory.join(&name))?)));
        }
        Ok(format!("h1:{}", BASE64_STANDARD.encode(listing.finalize())))
    }
}

/// The `zh:` hash of a zip archive.
pub(crate) fn of_archive(archive: &File) -> io::Result<String> {
    Ok(format!("zh:{}", hex(&hash(archive)?)))
}

fn hash(file: &File) -> io::Result<[u8; 32]> {
    let (mut reader, mut digest) = (BufReader::with_capacity(256 << 10, file), Sha256::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        digest.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(digest.finalize().into())
}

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

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
