//! Code objects are found in offload bundles, laid out here as Clang's documentation of them says.

use reloom::{Form, Input, Selection};

use crate::{CODE_OBJECT, decompile, named, read, refusal};

fn bundle() -> Vec<u8> {
    let entries = [("host-x86_64-unknown-linux--", &[][..]), ("hipv4-amdgcn-amd-amdhsa--gfx1100", &CODE_OBJECT)];
    let mut bytes = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &2u64.to_le_bytes()].concat();
    for (name, contents) in entries {
        bytes.extend([4096, contents.len(), name.len()].iter().flat_map(|&it| (it as u64).to_le_bytes()));
        bytes.extend(name.bytes());
    }
    bytes.resize(4096, 0);
    [&bytes[..], &CODE_OBJECT].concat()
}

fn compressed(version: u16, method: u16) -> Vec<u8> {
    let plain = bundle();
    let body = match method {
        0 => miniz_oxide::deflate::compress_to_vec_zlib(&plain, 1),
        _ => zstd::encode_all(&plain[..], 1).unwrap(),
    };
    let sizes = match version {
        1 => (plain.len() as u32).to_le_bytes().to_vec(),
        2 => [body.len() + 24, plain.len()].iter().flat_map(|&it| (it as u32).to_le_bytes()).collect(),
        _ => [body.len() + 32, plain.len()].iter().flat_map(|&it| (it as u64).to_le_bytes()).collect(),
    };
    [&b"CCOB"[..], &version.to_le_bytes(), &method.to_le_bytes(), &sizes, &[0; 8], &body].concat()
}

#[test]
fn every_kind_of_bundle_gives_the_kernels_of_its_code_object() {
    let expected = decompile(named(&read(&CODE_OBJECT), "tables")).source;
    let mut selection = Selection::default();
    selection.kernel = Some("tables".into());
    for bytes in [bundle(), compressed(1, 0), compressed(2, 1), compressed(3, 1)] {
        let input = Input::read("bundle", &bytes).unwrap();
        let listed = input.list(&Default::default()).unwrap().into_iter().find(|it| it.name == "tiles").unwrap();
        assert_eq!(
            (listed.form, listed.architecture.as_deref(), listed.shared_bytes),
            (Form::Amdgpu, Some("gfx1100"), Some(320))
        );
        assert_eq!(decompile(&input.kernels(&selection).unwrap()[0]).source, expected);
    }
}

#[test]
fn a_damaged_file_is_refused_with_the_place() {
    let mut huge = compressed(3, 1);
    huge[16..24].copy_from_slice(&(1u64 << 40).to_le_bytes());
    assert!(refusal(&huge).contains("past the limit of 1 GiB"));
    assert!(refusal(&compressed(9, 1)).contains("version 9 is not supported"));
    for whole in [CODE_OBJECT.clone(), bundle(), compressed(2, 0)] {
        for length in [30, 70, whole.len() / 2, whole.len() - 1] {
            let message = refusal(&whole[..length]);
            assert!(message.contains("at byte") && message.contains("is malformed"), "{message}");
        }
    }
}
