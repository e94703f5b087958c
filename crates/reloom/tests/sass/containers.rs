//! Fatbins, host binaries and archives.

use reloom::{Form, Input, Selection};

use crate::{KERNELS_PTX, cubin, run};

fn fatbin(options: &str) -> Vec<u8> {
    let images = "--image3=kind=elf,sm=80,file=80 --image3=kind=elf,sm=90,file=90 --image3=kind=ptx,sm=75,file=ptx";
    run(
        &format!("fatbinary --create=out -64 {options} {images}"),
        &[("80", &cubin(80)), ("90", &cubin(90)), ("ptx", KERNELS_PTX.as_bytes())],
    )
}

fn assert_holds_all(bytes: &[u8]) -> Input {
    let input = Input::read("input", bytes).unwrap_or_else(|error| panic!("{error}"));
    let mut copies: Vec<_> =
        input.list(&Default::default()).unwrap().into_iter().filter(|copy| copy.name == "both_shared").collect();
    copies.sort_by_key(|copy| copy.architecture.clone());
    let found: Vec<_> = copies
        .iter()
        .map(|it| (it.architecture.as_deref().unwrap(), it.form, it.registers.is_some(), it.shared_bytes))
        .collect();
    assert_eq!(
        found,
        [
            ("sm_75", Form::Ptx, false, None),
            ("sm_80", Form::Sass, true, Some(128)),
            ("sm_90", Form::Sass, true, Some(128))
        ]
    );
    input
}

#[test]
fn fatbins_are_read_however_they_are_compressed() {
    let sizes = ["--compress=false", "--compress-all --compress-mode=speed", "--compress-all --compress-mode=size"]
        .map(|options| {
            let bytes = fatbin(options);
            assert_holds_all(&bytes);
            bytes.len()
        });
    assert!(sizes[0] > sizes[1] && sizes[1] > sizes[2], "{sizes:?}");
}

#[test]
fn host_objects_libraries_and_archives_are_read() {
    let source = b".section .nv_fatbin,\"a\"\n.incbin \"fatbin\"\n.zero 24\n";
    let object = run("g++ -c in.s -o out", &[("in.s", source), ("fatbin", &fatbin("--compress-all"))]);
    assert_holds_all(&object);
    assert_holds_all(&run("g++ -shared -nostdlib in.o -o out", &[("in.o", &object)]));
    assert_holds_all(&run("ar rc out notes in.o", &[("in.o", &object), ("notes", b"odd")]));
}

#[test]
fn ptx_is_preferred_and_then_the_newest_sass() {
    let input = assert_holds_all(&fatbin("--compress-all"));
    for (form, architecture, expected) in
        [(None, None, "sm_75"), (Some(Form::Sass), None, "sm_90"), (None, Some("sm_80"), "sm_80")]
    {
        let mut selection = Selection::default();
        (selection.kernel, selection.form, selection.architecture) =
            (Some("stack".into()), form, architecture.map(str::to_owned));
        let kernels = input.kernels(&selection).unwrap();
        assert_eq!(
            kernels.iter().map(|it| (it.name(), it.architecture())).collect::<Vec<_>>(),
            [("stack".into(), Some(expected))]
        );
    }
}

#[test]
fn damage_is_reported_with_its_place() {
    let whole = fatbin("--compress-all");
    let message = |bytes: &[u8]| Input::read("input", bytes).unwrap_err().message().to_owned();
    assert!(message(&whole[..whole.len() / 2]).contains("the fatbin at byte 0 is malformed"));
    let mut huge = whole.clone();
    // The top of the first module's expanded size.
    huge[16 + 60] = 1;
    assert!(message(&huge).contains("past the limit of 1 GiB"));
    assert!(message(&cubin(90)[..100]).contains("is malformed"));
}

#[test]
fn a_cubin_for_a_family_can_be_asked_for_by_that_name() {
    let ptx = b".version 8.8\n.target sm_100f\n.address_size 64\n.entry k() { ret; }";
    let cubin = reloom_toolchain::assemble_ptx(ptx, "sm_100f").unwrap();
    for (architecture, is_there) in [("sm_100f", true), ("sm_100", true), ("sm_100a", false), ("sm_120f", false)] {
        let mut selection = Selection::default();
        selection.architecture = Some(architecture.into());
        assert_eq!(Input::read("k.cubin", &cubin).unwrap().kernels(&selection).is_ok(), is_there);
    }
}
