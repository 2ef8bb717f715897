//! Runs both ends of a transfer in this process. A plain directory stands for the volume.

use std::{
    collections::HashSet,
    fs,
    io::{self, BufReader, Cursor, Read, Write},
    os::unix::{fs::MetadataExt, net::UnixStream},
    path::PathBuf,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use anyhow::Result;
use cordon_helper::transfer::{self, Answer, FileKind, Listed};
use sha2::Digest;
use tempfile::TempDir;

use super::{Channel, Fetch, Upload, download::Download, send_archive};
use crate::{os::files::Owner, sandbox::Unreadable};

const MAX_BYTES: u64 = 64 << 20;

struct Pair {
    directory: TempDir,
    /// The bytes that have crossed the stream, in both directions.
    traffic: Arc<AtomicU64>,
}

struct Counted(UnixStream, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.fetch_add(length as u64, Ordering::SeqCst);
        Ok(length)
    }
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.0.write(bytes)?;
        self.1.fetch_add(length as u64, Ordering::SeqCst);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Pair {
    /// Runs `script` in the host's workspace, and uploads what it made.
    fn new(script: &str) -> Self {
        let pair = Self {
            directory: TempDir::new().unwrap(),
            traffic: Arc::default(),
        };
        for path in ["host/workspace/.git", "host/output", "volume", "outside"] {
            fs::create_dir_all(pair.path(path)).unwrap();
        }
        pair.on("host", script);
        pair.upload();
        pair
    }

    fn path(&self, path: &str) -> PathBuf {
        self.directory.path().join(path)
    }

    fn on(&self, side: &str, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(self.path(side).join("workspace"));
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// Describes each file and link of a side's workspace.
    fn files(&self, side: &str) -> String {
        let script = "find . ! -type d -printf '%p %y %m %s %l\\n' | sort
                      find . -type f | sort | xargs -d '\\n' cat";
        self.on(side, script)
    }

    fn channel(&self) -> Channel {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let volume = self.path("volume");
        thread::spawn(move || {
            let served = transfer::serve(&volume, &mut BufReader::new(&theirs), &mut &theirs)?;
            Answer::of(&served).write_to(&mut &theirs)
        });
        let counted = |stream| Counted(stream, self.traffic.clone());
        Channel::new(counted(ours.try_clone().unwrap()), counted(ours))
    }

    fn upload(&self) {
        let metadata = fs::metadata(self.path("")).unwrap();
        let upload = Upload {
            root: self.path("host"),
            known_file: self.path("known"),
            owner: Owner {
                uid: metadata.uid(),
                gid: metadata.gid(),
            },
            has_scratch_git: false,
        };
        upload.run(self.channel()).unwrap();
    }

    fn download(&self, fetch: Fetch) {
        self.download_from(self.channel(), fetch).unwrap();
    }

    /// Git ignores whatever is in `build`.
    fn download_from(&self, channel: Channel, fetch: Fetch) -> Result<bool> {
        let find_ignored = |new: Vec<PathBuf>, _| {
            let ignored = new.into_iter().filter(|path| path.starts_with("build"));
            Ok(ignored.collect::<HashSet<_>>())
        };
        let download = Download {
            root: &self.path("host"),
            known_file: &self.path("known"),
            fetch,
            max_bytes: MAX_BYTES,
            find_ignored: &find_ignored,
        };
        download.run(channel)
    }
}

#[test]
fn the_helpers_sha256_is_the_real_one_at_every_length_around_a_block() {
    for length in (0..200).chain([100_000]) {
        let bytes: Vec<u8> = (0..length).map(|index| (index * 7) as u8).collect();
        let mut digest = transfer::Sha256::default();
        for piece in bytes.chunks(37) {
            digest.write_all(piece).unwrap();
        }
        assert_eq!(digest.finish()[..], sha2::Sha256::digest(&bytes)[..]);
    }
}

#[test]
fn every_kind_of_change_reaches_the_host_and_no_timestamp_hides_one() {
    let pair = Pair::new(
        "mkdir -p a/b was-dir; echo 1 | tee same a/b/edit gone mode was-file was-dir/x; ln -s same link",
    );
    assert_eq!(pair.files("volume"), pair.files("host"));
    let inode_of_same = || pair.on("host", "stat -c '%i %z' same");
    let before = inode_of_same();

    pair.on(
        "volume",
        "touch -r a/b/edit ../time; echo 2 >a/b/edit; touch -r ../time a/b/edit; touch same
         rm -r gone was-file was-dir link; chmod +x mode; ln -s mode link; echo f >was-dir
         mkdir -p was-file/deep; echo n >was-file/deep/new; echo odd >\"$(printf 'a/\\377 -')\"",
    );
    pair.download(Fetch::Changes);
    assert_eq!(pair.files("host"), pair.files("volume"));
    assert_eq!(inode_of_same(), before);
}

#[test]
fn ignored_files_special_files_and_gits_metadata_stay_in_the_volume() {
    let pair = Pair::new("echo ours >.git/HEAD");
    pair.on(
        "volume",
        "mkdir -p build .git lib/.GIT ../output/cache; mkfifo pipe; echo 1 >suid; chmod 4755 suid
         echo 1 | tee build/big .git/HEAD lib/.GIT/config ../output/result ../output/cache/big",
    );
    pair.download(Fetch::Changes);

    let fetched = pair.on(
        "host",
        "find . ../output ! -type d -printf '%p %m\\n' | sort; cat .git/HEAD",
    );
    assert_eq!(
        fetched,
        "../output/result 644\n./.git/HEAD 644\n./suid 755\nours"
    );
}

#[test]
fn what_setup_made_stays_out_of_the_change_and_what_the_host_removes_goes_from_the_volume() {
    let pair = Pair::new("echo 1 >kept");
    pair.on(
        "volume",
        "mkdir build; echo 1 | tee build/a ../output/result",
    );
    pair.download(Fetch::Changes);

    // Git would no longer ignore the file, and it is still not the worker's.
    let download = Download {
        root: &pair.path("host"),
        known_file: &pair.path("known"),
        fetch: Fetch::Changes,
        max_bytes: MAX_BYTES,
        find_ignored: &|_, _| Ok(HashSet::new()),
    };
    download.run(pair.channel()).unwrap();
    assert_eq!(pair.on("host", "find . -type f"), "./kept");

    pair.on("host", "rm -r build ../output/result");
    pair.upload();
    assert_eq!(
        pair.on("volume", "find . ../output -mindepth 1 ! -name .git"),
        "./kept"
    );
}

#[test]
fn a_file_in_the_place_of_an_empty_directory_of_setups_is_the_workers() {
    let pair = Pair::new("mkdir src");
    pair.on("volume", "mkdir src/made");
    pair.download(Fetch::Changes);

    pair.on("volume", "rmdir src/made; echo 1 >src/made");
    pair.download(Fetch::Changes);
    assert_eq!(pair.on("host", "cat src/made"), "1");
}

#[test]
fn the_cache_of_setup_gets_everything_with_its_times() {
    let pair = Pair::new("");
    pair.on(
        "volume",
        "mkdir -p build/dep/.git ../output/cache; touch -d @1000.5 build/dep/.git/a ../output/cache/b",
    );
    pair.download(Fetch::Everything);
    let times = pair.on("host", "stat -c %.1Y build/dep/.git/a ../output/cache/b");
    assert_eq!(times, "1000.5\n1000.5");

    let is_whole = || {
        pair.download_from(pair.channel(), Fetch::Everything)
            .unwrap()
    };
    assert!(is_whole());
    pair.on(
        "volume",
        "truncate -s 40M build/one; ln build/one build/two",
    );
    assert!(!is_whole());
}

#[test]
fn a_link_on_the_host_is_never_followed() {
    let pair = Pair::new("mkdir swapped; echo 1 >swapped/victim; ln -s ../../outside link");
    fs::write(pair.path("outside/victim"), "safe").unwrap();

    // A download that was cut short may have made the link already.
    pair.on("host", "rm -r swapped; ln -s ../../outside swapped");
    pair.on(
        "volume",
        "rm link swapped/victim; mkdir link; echo bad | tee link/victim swapped/new",
    );
    pair.download(Fetch::Changes);

    assert_eq!(
        pair.on("host", "ls ../../outside; cat ../../outside/victim"),
        "victim\nsafe"
    );
    assert_eq!(pair.files("host"), pair.files("volume"));
}

#[test]
fn a_download_that_was_cut_short_at_any_byte_can_be_made_again() {
    let edit = "echo 22 >a/edit; rm gone; mkdir new; echo 3 >new/file";
    for cut_at in (0..).step_by(7) {
        let pair = Pair::new("mkdir a; echo 1 | tee a/edit gone same");
        pair.on("volume", edit);

        let whole = pair.channel();
        let cut = Channel::new(whole.replies.take(cut_at), whole.orders.into_parts().0);
        let was_whole = pair.download_from(cut, Fetch::Changes).is_ok();
        pair.download(Fetch::Changes);
        assert_eq!(pair.files("host"), pair.files("volume"), "{cut_at}");
        if was_whole {
            assert!(cut_at > 100);
            return;
        }
    }
}

#[test]
fn sparse_files_cannot_fill_the_host_or_pass_for_a_change() {
    let pair = Pair::new("");
    pair.on("volume", "truncate -s 100G huge; echo 1 >small");
    pair.download(Fetch::Changes);
    assert_eq!(
        pair.on("host", "stat -c '%s %b' huge; cat small"),
        "107374182400 0\n1"
    );

    pair.on("volume", "truncate -s 40M one two");
    let refusal = pair
        .download_from(pair.channel(), Fetch::Changes)
        .unwrap_err();
    let Unreadable(cause) = refusal.downcast().unwrap();
    assert_eq!(cause, "they add up to more than 64.0 MiB");
}

#[test]
fn a_list_that_no_file_system_could_have_is_refused() {
    use FileKind::{Directory, File, HardLink, Link};

    let long = [b'x'; 255];
    let deep: Vec<_> = (1..12).map(|depth| (depth, &long[..], Directory)).collect();
    type Entries<'a> = &'a [(usize, &'a [u8], FileKind)];
    let cases: [(Entries<'_>, &str); 9] = [
        (&[(1, b"..", Directory)], "a name that no file can have"),
        (&[(1, b"a/b", File)], "a name that no file can have"),
        (&[(1, b".git", Directory)], "git's own metadata"),
        (
            &[(1, b"a", Directory), (2, b".Git", File)],
            "git's own metadata",
        ),
        (&[(1, b"a", Directory), (1, b"a", Link)], "a name twice"),
        (&[(1, b"a", Link), (2, b"b", File)], "in no directory"),
        (&[(3, b"a", File)], "in no directory"),
        (&[(1, b"a", HardLink)], "a special file"),
        (&deep, "too long"),
    ];
    for (entries, cause) in cases {
        let mut replies = Vec::new();
        Listed::write_end(&mut replies).unwrap();
        for &(depth, name, kind) in entries {
            let listed = Listed {
                depth,
                name: name.into(),
                kind,
                mode: 0o644,
                size: (kind == Link).into(),
            };
            listed.write_to(&mut replies).unwrap();
        }

        let pair = Pair::new("echo 1 >kept");
        let channel = Channel::new(Cursor::new(replies), io::sink());
        let refusal = pair.download_from(channel, Fetch::Changes).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{cause}: {refusal}");
        assert_eq!(pair.on("host", "ls"), "kept");
    }
}

#[test]
fn a_list_that_never_ends_is_refused() {
    let (mut writer, reader) = UnixStream::pair().unwrap();
    thread::spawn(move || {
        let mut writer = io::BufWriter::new(&mut writer);
        let mut put = |depth, name: String, kind| {
            let listed = Listed {
                depth,
                name: name.into(),
                kind,
                mode: 0,
                size: 0,
            };
            listed.write_to(&mut writer)
        };
        (1..9).try_for_each(|depth| put(depth, "d".repeat(255), FileKind::Directory))?;
        (0..).try_for_each(|index: u64| put(9, format!("{index:020}"), FileKind::File))
    });

    let channel = Channel::new(reader, io::sink());
    let refusal = Pair::new("")
        .download_from(channel, Fetch::Changes)
        .unwrap_err();
    assert!(
        refusal.to_string().contains("256 MiB of names"),
        "{refusal}"
    );
}

#[test]
fn reading_one_changed_line_back_from_ten_thousand_files_sends_under_a_twentieth_of_their_bytes() {
    let pair = Pair::new("");
    let content = "let value = 1;\n".repeat(200);
    for index in 0..10_000 {
        let directory = pair.path(&format!("host/workspace/part{}", index / 100));
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join(format!("file{index}.rs")), &content).unwrap();
    }
    pair.upload();

    pair.on("volume", "echo more >>part7/file700.rs");
    pair.traffic.store(0, Ordering::SeqCst);
    pair.download(Fetch::Changes);

    let share = pair.traffic.load(Ordering::SeqCst) as f64 / (10_000 * content.len()) as f64;
    println!("{:.2}% of the tree's bytes were sent", share * 100.0);
    assert!(share < 0.05);
    assert_eq!(pair.on("host", "tail -n 1 part7/file700.rs"), "more");
}

#[test]
fn an_images_archive_keeps_its_modes_links_and_times() {
    let pair = Pair::new("");
    pair.on(
        "host",
        "mkdir -m 1777 tmp; echo 1 >tool; chmod 4711 tool; touch -d @1000 tool; ln tool hard
         ln -s /nowhere soft; tar -cf ../archive tmp tool hard soft",
    );
    let mut channel = pair.channel();
    send_archive(
        &mut channel,
        fs::File::open(pair.path("host/archive")).unwrap(),
    )
    .unwrap();
    channel.finish().unwrap();

    let made = pair.on(
        "volume",
        "cd ..; stat -c %a tmp; stat -c '%a %h %Y' hard; readlink soft",
    );
    assert_eq!(made, "1777\n4711 2 1000\n/nowhere");
}
