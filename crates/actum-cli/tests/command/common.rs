//! A machine of one's own to run the real binary on.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::{fs, thread};

use serde_json::Value;

pub const ACTUM: &str = env!("CARGO_BIN_EXE_actum");

/// The first segment of the default stream.
pub const SEGMENT: &str = "actum-log/0000000000000000.jsonl";

/// A refund and its outcome, as drafts.
pub const REFUND: &str = r#"{"kind":"intent","id":"r1","agent":"support-bot","action":"issue_refund","target":"stripe:ch_4471","subject":"c_81","policy":"refund@14","args":{"amount":42,"email":"c81@example.com"}}
{"kind":"outcome","intent":"r1","status":"ok","result":"refunded"}
"#;

/// A temporary folder that is the home and working folder of whatever runs in it.
pub struct Machine(tempfile::TempDir);

/// What a finished program left.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code, or minus the signal that ended it.
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Machine {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A machine whose stream holds [`REFUND`].
    pub fn with_refund() -> Self {
        let machine = Self::new();
        machine.append(REFUND).ok();
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces the first `from` in a file, which must have one.
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no {from}");
        self.write(name, text.replacen(from, to, 1));
    }

    /// Copies a file or folder from another machine.
    pub fn copy_from(&self, other: &Self, name: &str) {
        finish(self.command("cp").arg("-R").arg(other.path(name)).arg("."), "").ok();
    }

    /// `program` in a clean environment, with `actum` on its path.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let folder = Path::new(ACTUM).parent().unwrap().display();
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env_clear().stdin(Stdio::null());
        command.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
        command.env("HOME", self.0.path()).env("TMPDIR", self.0.path());
        command.env("ACTUM_KEYS", self.path("keys")).env("ACTUM_CACHE", self.path("cache"));
        command
    }

    /// Runs `actum` with these words, which are split at spaces.
    pub fn actum(&self, words: &str) -> Ran {
        finish(self.command(ACTUM).args(words.split_whitespace()), "")
    }

    pub fn append(&self, drafts: &str) -> Ran {
        finish(self.command(ACTUM).arg("append"), drafts)
    }

    /// Runs a Bash script that stops at its first failure.
    pub fn sh(&self, script: &str) -> Ran {
        finish(self.command("bash").args(["-euo", "pipefail", "-c", script]), "")
    }

    /// Runs a line of shell on a terminal, at which `typed` is typed.
    pub fn terminal(&self, line: &str, typed: &str) -> Ran {
        finish(self.command("script").env("TERM", "xterm").args(["-qec", line, "/dev/null"]), typed)
    }

    pub fn fingerprint(&self) -> String {
        self.actum("fingerprint").ok().out.trim().into()
    }

    /// The stream's decisions, read through the library.
    pub fn decisions(&self) -> Vec<actum::Decision> {
        self.decisions_in("")
    }

    /// The decisions of the stream in `folder`, which has its own keys.
    pub fn decisions_in(&self, folder: &str) -> Vec<actum::Decision> {
        let log = actum::Options::inside(&self.path(folder)).open().unwrap();
        log.query(&actum::Filter::default()).unwrap().map(Result::unwrap).collect()
    }

    /// Makes the OpenSSH key `name`, and lists it as an approver's.
    pub fn approver(&self, name: &str, kind: &str, passphrase: &str) {
        // One round of key stretching, which is slow in a debug build.
        let keygen = format!("ssh-keygen -q -t {kind} -a 1 -N '{passphrase}' -f {name}");
        self.sh(&format!("{keygen}; actum approvers add {name} {name}.pub")).ok();
    }

    /// Runs the `sh` blocks of a page, such as `docs/keys.md`, as one script. A block of another
    /// language whose first line is `# NAME.EXTENSION` is saved under that name on the way.
    pub fn run_page(&self, page: &str) -> Ran {
        let text =
            fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(page));
        let mut script = String::new();
        for block in text.unwrap().split("\n```").skip(1).step_by(2) {
            let (language, content) = block.split_once('\n').unwrap();
            let name = content.lines().next().and_then(|it| it.strip_prefix("# "));
            match name.filter(|it| it.contains('.') && !it.contains(' ')) {
                _ if language == "sh" => script += &format!("{content}\n"),
                Some(name) => {
                    script += &format!("cat > {name} <<'END_OF_FILE'\n{content}\nEND_OF_FILE\n")
                }
                None => {}
            }
        }
        assert!(script.contains("actum "), "{page} has no example");
        self.sh(&format!("trap 'echo \"failed: $BASH_COMMAND\" >&2' ERR\n{script}"))
    }
}

/// Runs `command` to its end, with `input` on its standard input.
pub fn finish(command: &mut Command, input: &str) -> Ran {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        // A program may fairly stop reading.
        scope.spawn(move || drop(stdin.write_all(input.as_bytes())));
        child.wait_with_output().unwrap().into()
    })
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let signal = std::os::unix::process::ExitStatusExt::signal(&status);
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: status.code().unwrap_or_else(|| -signal.unwrap()),
            out: text(&stdout),
            err: text(&stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    /// Asserts that it printed `text`, to either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in:\n{}{}",
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.out.contains(text) && !self.err.contains(text),
            "{text:?} in:\n{}{}",
            self.out,
            self.err
        );
        self
    }

    /// Asserts that it failed with this stable code, for a reason that includes `cause`.
    #[track_caller]
    pub fn fails(self, code: &str, cause: &str) -> Self {
        assert_ne!(self.code, 0, "{}", self.out);
        self.says(&format!("error[{code}]")).says(cause)
    }

    /// Its output, which is one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }

    /// Its output, which is JSON Lines.
    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A program in the background, which is ended when this is dropped.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The first line that a running program prints.
pub fn first_line(from: impl std::io::Read) -> String {
    std::io::BufRead::lines(std::io::BufReader::new(from)).next().unwrap().unwrap()
}
