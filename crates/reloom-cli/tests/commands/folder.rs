//! A folder with some kernels, in which to run the command.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";
pub const UNDECLARED: &str = "add.s32 %r1, %r99, 1;";
pub const TRIPLE: &str = "mul.lo.s32 %r1, %r1, 3;";

/// A kernel that changes each word of a buffer with `instruction`, which is on its line 10.
pub fn kernel(symbol: &str, instruction: &str) -> String {
    format!(
        ".visible .entry {symbol}(.param .u64 data)\n.maxntid 4, 1, 1 {{
    .reg .b32 %r<2>;
    .reg .b64 %rd<2>;
    ld.param.u64 %rd0, [data];
    mov.u32 %r0, %tid.x;
    mul.wide.u32 %rd1, %r0, 4;
    add.s64 %rd1, %rd0, %rd1;
    ld.global.u32 %r1, [%rd1];
    {instruction}
    st.global.u32 [%rd1], %r1;
    ret;\n}}\n"
    )
}

pub struct Folder(TempDir);

#[derive(Debug, PartialEq)]
pub struct Ending {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ending {
    #[track_caller]
    pub fn expect(self, status: i32, in_out: &[&str], in_err: &[&str]) -> Self {
        let has = |text: &str, phrases: &[&str]| {
            phrases.iter().all(|it| text.contains(it)) && text.is_empty() == phrases.is_empty()
        };
        assert!(
            self.status == status && has(&self.out, in_out) && has(&self.err, in_err),
            "{}\n{}\n{}",
            self.status,
            self.out,
            self.err
        );
        self
    }
}

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    /// With `triple.ptx`, `bad.ptx` and `mixed.ptx`.
    pub fn new() -> Self {
        let folder = Self::with(&[]);
        folder.write("triple.ptx", format!("{HEADER}{}", kernel("_Z6triplePi", TRIPLE)));
        folder.write("bad.ptx", format!("{HEADER}{}", kernel("bad", UNDECLARED)));
        folder.write(
            "mixed.ptx",
            [HEADER, &kernel("one", TRIPLE), &kernel("bad", UNDECLARED), &kernel("One", "")].concat(),
        );
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn write_launch(&self, arguments: Value) {
        self.write(
            "launch.json",
            json!({ "kernel": "triple", "grid": [1, 1, 1], "block": [4, 1, 1], "args": arguments }).to_string(),
        );
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_reloom"));
        command.args(arguments.split(' ')).current_dir(self.0.path());
        command
    }

    pub fn run_with_input(&self, arguments: &str, input: &[u8]) -> Ending {
        self.finish(&mut self.command(arguments), input)
    }

    pub fn finish(&self, command: &mut Command, input: &[u8]) -> Ending {
        command.current_dir(self.0.path());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ending { status: output.status.code().unwrap_or_else(|| panic!("{}\n{err}", output.status)), out, err }
    }

    pub fn nvcc(&self, arguments: &str) {
        let nvcc = reloom::tools().into_iter().find(|it| it.name == "nvcc").and_then(|it| it.path).unwrap();
        let ending = self.finish(Command::new(nvcc).arg("-w").args(arguments.split(' ')), b"");
        assert_eq!(ending.status, 0, "nvcc {arguments}\n{}{}", ending.out, ending.err);
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The names in a folder, in order.
    pub fn names(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> = entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn run(&self, arguments: &str) -> Ending {
        self.run_with_input(arguments, b"")
    }
}
