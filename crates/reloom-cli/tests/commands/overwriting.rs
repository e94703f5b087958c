//! No output replaces an input, or another output of the same command.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;

use crate::folder::{Folder, HEADER, TRIPLE, kernel};

const REFUSAL: &str = "is already an input or an output";

#[test]
fn one_file_is_never_two_things() {
    let original = format!("{HEADER}{}", kernel("k", TRIPLE));
    let folder = Folder::with(&[("k.ptx", &original), ("k.s", &original)]);
    fs::hard_link(folder.path("k.ptx"), folder.path("hard")).unwrap();
    symlink("k.ptx", folder.path("soft")).unwrap();
    symlink("new.cu", folder.path("dangling")).unwrap();
    let before = folder.names("");
    for arguments in [
        "decompile k.ptx --source-map -",
        "decompile k.ptx -o new.cu --source-map ./new.cu",
        "decompile k.ptx -o new.cu --source-map dangling",
        "decompile k.ptx -o out/ --source-map out/k.cu",
        "decompile k.ptx --source-map k.ptx",
        "decompile k.ptx --to ptx -o k.ptx",
        "decompile k.ptx --to ptx -o ./",
        "decompile k.ptx --to ptx -o out/../",
        "decompile k.ptx -o hard",
        "decompile soft -o k.ptx",
        "decompile - -o k.ptx <k.ptx",
        "decompile k.ptx >>k.ptx",
        "translate k.ptx -o soft",
        "translate k.s -o ./",
        "view k.ptx -o ./k.ptx",
    ] {
        let script = format!("exec \"$0\" {arguments}");
        let ending = folder.finish(Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_reloom")]), b"");
        assert!(ending.status == 2 && ending.err.contains(REFUSAL), "{arguments}: {ending:?}");
    }
    assert_eq!((folder.text("k.ptx"), folder.text("k.s"), folder.names("")), (original.clone(), original, before));
}

#[test]
fn run_does_not_write_over_the_arrays_that_it_reads() {
    let folder = Folder::new();
    folder.write_launch(json!([{ "buffer": "i32", "values": [1, 2, 3, 4] }]));
    folder.run("run triple.ptx --launch launch.json --out data").expect(0, &[], &[]);
    let original = folder.read("data/buffer0.npy");
    folder.write_launch(json!([{ "buffer": "i32", "file": "data/buffer0.npy" }]));
    folder.run("run triple.ptx --launch launch.json --out data").expect(2, &[], &["data/buffer0.npy", REFUSAL]);
    assert_eq!(folder.read("data/buffer0.npy"), original);
}

#[test]
fn a_data_set_is_not_its_own_output_under_another_name() {
    let row = json!({ "input": kernel("k", TRIPLE), "output": "" }).to_string();
    let folder = Folder::with(&[("rows.jsonl", &row), ("next.jsonl.partial", &row)]);
    fs::create_dir(folder.path("shards")).unwrap();
    symlink("../rows.jsonl", folder.path("shards/first.jsonl")).unwrap();
    for arguments in [
        "dataset predict shards -o rows.jsonl",
        "dataset predict next.jsonl.partial -o next.jsonl",
        "dataset build rows.jsonl --schema ptx-cuda -o rows.jsonl",
    ] {
        folder.run(arguments).expect(2, &[], &["it is an input"]);
    }
    assert_eq!([folder.text("rows.jsonl"), folder.text("next.jsonl.partial")], [row.clone(), row]);
}
