//! The folder and the zip that the Functions host runs.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::Value;

use crate::handler::host::Host;
use crate::storage::with_one_row;
use crate::support::Scene;

const FUNCTIONS: [&str; 6] = [
    "folder_ready",
    "status",
    "sync_now",
    "sync_table",
    "sync_timer",
    "wake",
];
/// All that is checked of a program: the start of its ELF header.
pub const PROGRAM: [u8; 20] = *b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0\x3e\0";
pub const PACK: &str = "package --out dist --zip app.zip --binary program";

/// A scene in which `PACK` works, and is quick.
pub fn with_program() -> Scene {
    let s = Scene::sqlite();
    std::fs::write(s.path("program"), PROGRAM).unwrap();
    s
}

/// The mode and content of each file.
fn zipped(s: &Scene) -> BTreeMap<String, (u32, Vec<u8>)> {
    let mut zip = zip::ZipArchive::new(std::fs::File::open(s.path("app.zip")).unwrap()).unwrap();
    let count = zip.len();
    let entry = |at| {
        let (mut file, mut content) = (zip.by_index(at).unwrap(), Vec::new());
        file.read_to_end(&mut content).unwrap();
        (
            file.enclosed_name().unwrap().display().to_string(),
            (file.unix_mode().unwrap() & 0o777, content),
        )
    };
    (0..count).map(entry).collect()
}

#[test]
fn folder_and_zip_are_flat_and_equal_but_for_the_local_settings() {
    let s = with_program();
    std::fs::write(s.path("production.toml"), "tables = ['account']").unwrap();
    std::fs::write(
        s.path("local.settings.json"),
        "{\"mine\": \"Password=hunter2\"}",
    )
    .unwrap();
    s.run(&format!("{PACK} --config production.toml"), 0);
    let (files, read) = (zipped(&s), |name: &str| {
        std::fs::read(s.path("dist").join(name)).unwrap()
    });
    let mut wanted = FUNCTIONS
        .map(|name| format!("{name}/function.json"))
        .to_vec();
    wanted.extend(["host.json", "tidemark", "tidemark.toml"].map(String::from));
    wanted.sort();
    assert_eq!(files.keys().cloned().collect::<Vec<_>>(), wanted);
    for (name, (mode, content)) in &files {
        assert_eq!(
            (*mode, content),
            (if name == "tidemark" { 0o755 } else { 0o644 }, &read(name)),
            "{name}"
        );
    }
    assert_eq!(
        (read("tidemark"), read("tidemark.toml")),
        (PROGRAM.into(), "tables = ['account']".into())
    );
    assert!(read("local.settings.json").starts_with(b"{\"mine\""));
    #[cfg(unix)]
    for (name, mode) in [("tidemark", 0o755), ("local.settings.json", 0o600)] {
        use std::os::unix::fs::MetadataExt;
        assert_eq!(
            s.path("dist").join(name).metadata().unwrap().mode() & 0o777,
            mode
        );
    }

    // Settings that are gone do not linger, and local ones that were edited stay.
    std::fs::write(s.path("dist/local.settings.json"), "edited").unwrap();
    s.run(PACK, 0);
    assert!(!zipped(&s).contains_key("tidemark.toml") && !s.path("dist/tidemark.toml").exists());
    assert_eq!(read("local.settings.json"), b"edited");
}

#[test]
fn zip_alone_needs_no_folder_and_leaves_none() {
    let s = with_program();
    s.run(PACK, 0);
    let with_folder = zipped(&s);
    std::fs::remove_dir_all(s.path("dist")).unwrap();
    std::fs::remove_file(s.path("app.zip")).unwrap();
    let count = || s.path("").read_dir().unwrap().count();
    let before = count();
    s.run("package --zip app.zip --binary program", 0)
        .says(&["Packed into app.zip"]);
    assert_eq!((zipped(&s), count()), (with_folder, before + 1));
    s.run("package --binary program", 2).says(&["--out"]);
}

#[test]
fn settings_with_a_secret_or_a_mistake_are_not_packed() {
    let s = with_program();
    for toml in [
        "target = 'Server=x;User ID=u;PASSWORD = hunter2'",
        "target = \"Server=x;Uid=u;\\u0050wd=hunter2\"",
        "source = 'https://lake.test/c?sv=1&sig=hunter2'",
        "# source = 'AccountName=a;AccountKey=hunter2'",
    ] {
        s.configure(toml);
        assert!(
            !s.run(PACK, 2)
                .says(&["is not packed", "TIDEMARK_TARGET"])
                .said
                .contains("hunter2")
        );
    }
    s.configure("tabels = ['account']");
    s.run(PACK, 2).says(&["Did you mean `tables`?"]);
    assert!(!s.path("dist").exists() && !s.path("app.zip").exists());
}

#[test]
fn only_an_x86_64_linux_program_is_packed() {
    let s = with_program();
    let changed = |at: usize, byte| [&PROGRAM[..at], &[byte], &PROGRAM[at + 1..]].concat();
    let (arm, bits_32, freebsd, object) = (
        changed(18, 183),
        changed(4, 1),
        changed(7, 9),
        changed(16, 1),
    );
    for program in [
        arm,
        bits_32,
        freebsd,
        object,
        [*b"MZ"; 20].concat(),
        Vec::new(),
    ] {
        std::fs::write(s.path("program"), program).unwrap();
        s.run(PACK, 2)
            .says(&["not an x86-64 Linux program", "--binary"]);
    }
    s.run("package --out dist --binary missing", 2)
        .says(&["cannot use missing"]);
    assert!(!s.path("dist").exists());
}

#[test]
fn folder_with_other_files_is_left_alone() {
    let s = with_program();
    s.configure("parallel = 2");
    s.run("package --out . --binary program", 2)
        .says(&["holds other files"]);
    assert!(s.path("tidemark.toml").exists() && !s.path("host.json").exists());
}

#[test]
fn every_function_has_a_route_its_outputs_and_the_settings_that_it_names() {
    let s = with_one_row(with_program());
    s.configure("fan_out = true");
    s.run(PACK, 0);
    let json = |name: &str| {
        serde_json::from_slice::<Value>(&std::fs::read(s.path("dist").join(name)).unwrap()).unwrap()
    };
    let (local, template, host) = (
        json("local.settings.json"),
        include_str!("../../infra/main.bicep"),
        Host::start(&s),
    );
    let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/functions")).unwrap();
    assert_eq!(folders.count(), FUNCTIONS.len());
    for name in FUNCTIONS {
        let bindings = json(&format!("{name}/function.json"))["bindings"]
            .as_array()
            .unwrap()
            .clone();
        let request =
            serde_json::json!({"Data": {bindings[0]["name"].as_str().unwrap(): {"table": "t"}}});
        for output in host.invoke(name, &request, 200).body["Outputs"]
            .as_object()
            .unwrap()
            .keys()
        {
            assert!(
                bindings
                    .iter()
                    .any(|binding| binding["name"] == **output && binding["direction"] == "out")
            );
        }
        for binding in &bindings {
            let text = binding.to_string();
            for setting in text
                .split('%')
                .skip(1)
                .step_by(2)
                .chain(binding["connection"].as_str())
            {
                let is_deployed = [":", "__blobServiceUri:"]
                    .iter()
                    .any(|end| template.contains(&format!(" {setting}{end}")));
                assert!(
                    local["Values"][setting].is_string() && is_deployed,
                    "{name} needs {setting}"
                );
            }
            assert!(binding["type"] != "httpTrigger" || binding["authLevel"] == "function");
            assert!(binding["queueName"].is_null() || binding["queueName"] == "tidemark-tables");
        }
    }
}

#[test]
fn local_and_deployed_app_settings_are_taken_as_they_are() {
    let mut s = with_program();
    s.configure("");
    let local: Value = serde_json::from_str(include_str!("../../local.settings.json")).unwrap();
    for (name, value) in local["Values"].as_object().unwrap() {
        s.set(name, value.as_str().unwrap());
    }
    let names = include_str!("../../infra/main.bicep")
        .lines()
        .filter_map(|line| line.trim().split_once(':'));
    for (name, _) in names.filter(|(name, _)| name.starts_with("TIDEMARK_")) {
        let key = name["TIDEMARK_".len()..].to_lowercase();
        let is_setting =
            include_str!("../../docs/reference/settings.md").contains(&format!("| `{key}` |"));
        let is_of_binding = key == "schedule";
        assert!(is_setting || is_of_binding, "{name} means nothing");
    }
    s.run(PACK, 0);
}

#[test]
fn view_files_are_packed_where_the_settings_look_for_them() {
    let s = with_program();
    crate::views::with_files(&s, "CREATE VIEW A AS SELECT 1 AS N");
    std::fs::write(s.path("views/old.SQL"), "CREATE VIEW B AS SELECT 1 AS N").unwrap();
    s.run(PACK, 0).says(&["views/entities.sql, views/old.SQL"]);
    std::fs::remove_file(s.path("views/old.SQL")).unwrap();
    s.run(PACK, 0);
    assert_eq!(
        zipped(&s)["views/entities.sql"].1,
        b"CREATE VIEW A AS SELECT 1 AS N"
    );
    assert!(s.path("dist/views/entities.sql").exists() && !s.path("dist/views/old.SQL").exists());

    for (files, why) in [
        ("views/../views/*.sql", "cannot be packed"),
        ("*.toml", "cannot be packed"),
        ("views/*.txt", "no file is named views/*.txt"),
    ] {
        s.configure(format!("[views.ax]\nstyle = 'axdb'\nfiles = '{files}'"));
        s.run(PACK, 2).says(&[why]);
    }
}
