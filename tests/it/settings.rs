//! Where settings come from, how they may be written, and what is said of wrong ones.
//!
//! `package` reads all settings and connects to nothing, so it tries those that name a remote service.

use crate::package::{PACK, with_program};
use crate::support::{Scene, Table};

/// A lake with the empty tables `a`, `b` and `c`.
fn three_tables() -> Scene {
    let (s, tables) = (
        Scene::sqlite(),
        ["a", "b", "c"].map(|name| Table::new(name, &["name:string"])),
    );
    s.lake.folder(1, &tables.each_ref(), &[]);
    s
}

fn planned(s: &Scene, flags: &str) -> Vec<String> {
    let plan = s.run(&format!("plan --json {flags}"), 0).json();
    plan["tables"]
        .as_array()
        .unwrap()
        .iter()
        .map(|table| table["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let mut s = three_tables();
    s.configure("tables = ['a']");
    s.set("TIDEMARK_TABLES", " ");
    assert_eq!(planned(&s, ""), ["a"]);
    s.set("TIDEMARK_TABLES", "b");
    assert_eq!(planned(&s, ""), ["b"]);
    assert_eq!(planned(&s, "--tables c --tables a"), ["a", "c"]);

    s.env.remove("TIDEMARK_TABLES");
    for name in ["b", "c"] {
        std::fs::write(s.path(format!("{name}.toml")), format!("tables = '{name}'")).unwrap();
    }
    s.set("TIDEMARK_CONFIG", "b.toml");
    assert_eq!(
        [planned(&s, ""), planned(&s, "--config c.toml")],
        [["b"], ["c"]]
    );
    s.run("plan --config missing.toml", 2)
        .says(&["cannot read missing.toml"]);
}

#[test]
fn overridden_value_is_not_read_even_when_it_is_remembered() {
    let s = three_tables();
    s.configure("target = 'fill me in'\nparallel = 0\nquarantine_limit = 'some'");
    let sync = "sync --target sqlite:target.db --parallel 1 --quarantine-limit 5";
    s.run(sync, 0);
    s.run(sync, 0);
    s.run("settings --parallel 1 --quarantine-limit 5", 0)
        .says(&["quarantine_limit = \"some\""]);
}

#[test]
fn section_beats_a_flag_and_paths_start_at_the_file() {
    let (mut s, [a, b]) = (
        Scene::sqlite(),
        ["a", "b"].map(|name| Table::new(name, &["name:string"])),
    );
    let rows = [a.upsert(1, 1, &["x"]), a.delete(1, 2)];
    s.lake
        .folder(1, &[&a, &b], &[("a/1.csv", &rows), ("b/1.csv", &rows)]);
    s.env.clear();
    std::fs::create_dir(s.path("etc")).unwrap();
    let toml =
        "source = '../lake'\ntarget = 'sqlite:../target.db'\n[table.a]\ndelete_mode = 'soft'";
    std::fs::write(s.path("etc/app.toml"), toml).unwrap();
    s.run("sync --config etc/app.toml --delete-mode hard", 0);
    assert_eq!([s.rows("a").len(), s.rows("b").len()], [1, 0]);
}

#[test]
fn byte_order_mark_line_ends_spaces_quotes_and_letter_case_do_not_matter() {
    let mut s = three_tables();
    s.configure("\u{feff}Tables = [' A ', 'c']\r\nDelete-Mode = ' HARD '\r\n\r\n[Table.A]\r\nHISTORY = 'Yes'\r\n");
    s.set(
        "TIDEMARK_SOURCE",
        format!(" \"{}\"\r", s.lake.root.display()),
    );
    s.set("TIDEMARK_TARGET", "SQLite: target.db ");
    s.sync();
    assert_eq!(
        ["a", "a_history", "b", "c", "c_history"].map(|name| s.has_table(name)),
        [true, true, false, true, false]
    );
    let mut s = three_tables();
    for list in ["A, B", "a;b;", "[\"a\", \"B\"]"] {
        s.set("TIDEMARK_TABLES", list);
        assert_eq!(planned(&s, ""), ["a", "b"]);
    }
}

#[test]
fn mistake_in_the_file_exits_2_with_its_place_and_the_remedy() {
    let s = three_tables();
    let cases: [(&[u8], &[&str]); 11] = [
        (
            b"delete_mod = 'hard'",
            &["tidemark.toml", "Did you mean `delete_mode`?"],
        ),
        (
            b"[table.a]\ncolums = ['x']",
            &["[table.a]", "Did you mean `columns`?"],
        ),
        (b"columns = ['x']", &["Move it into a [table.x] section"]),
        (b"[table.a]\nparallel = 2", &["Move it above"]),
        (b"table = ['a']", &["Did you mean `tables`?"]),
        (
            b"[tables.a]\nhistory = true",
            &["`tables`", "a list of names"],
        ),
        (b"[table.a]\n[table.A]", &["twice"]),
        (
            b"delete_mode = 'gone'",
            &["`delete_mode`", "`soft` or `hard`"],
        ),
        (b"parallel = 0", &["`parallel`", "from 1 to 32"]),
        (
            b"\ntarget = Server=x;Password=hunter2",
            &["line 2", "straight quotes"],
        ),
        (b"\xff\xfet\0", &["UTF-8"]),
    ];
    for (toml, phrases) in cases {
        s.configure(toml);
        assert!(!s.run("sync", 2).says(phrases).said.contains("hunter2"));
    }
    assert!(!s.path("target.db").exists());
}

#[test]
fn mistake_in_a_variable_or_flag_exits_2_and_repeats_no_secret() {
    let sql = "Server=x;User ID=u;Password=hunter2";
    for (name, value, phrase) in [
        (
            "TIDEMARK_DELETEMODE",
            "hard",
            "Did you mean TIDEMARK_DELETE_MODE?",
        ),
        ("TIDEMARK_EXCLUDE_COLUMNS", "name", "[table.x]"),
        ("TIDEMARK_TIME_BUDGET", "-1", "seconds"),
        ("TIDEMARK_SCHEMA", "_rep", "other than _rep"),
        (
            "TIDEMARK_SOURCE",
            sql,
            "neither AccountName nor BlobEndpoint",
        ),
        (
            "TIDEMARK_SOURCE",
            "http://lake.test/c?sig=hunter2",
            "loopback only",
        ),
        (
            "TIDEMARK_SOURCE",
            "https://u:hunter2@lake.test/c",
            "user name or password",
        ),
        (
            "TIDEMARK_SOURCE",
            "https://lake.test/my%20lake",
            "container",
        ),
        ("TIDEMARK_TARGET", "tidemark.db", "sqlite:PATH"),
        (
            "TIDEMARK_TARGET",
            &format!("{sql};Databse=d"),
            "Did you mean `database`?",
        ),
        (
            "TIDEMARK_TARGET",
            &format!("{sql};Encrypt=DANGER_PLAINTEXT"),
            "True, False or Strict",
        ),
        (
            "TIDEMARK_TARGET",
            "Server=x;User ID=u;Password={your_password}",
            "placeholder",
        ),
        (
            "TIDEMARK_TARGET",
            "jdbc:sqlserver://x:1433;database=d;user=u;password=hunter2",
            "ADO.NET",
        ),
    ] {
        let mut s = with_program();
        s.configure("");
        s.set(name, value);
        assert!(
            !s.run(PACK, 2)
                .says(&[name, phrase])
                .said
                .contains("hunter2")
        );
    }
    three_tables()
        .run("sync --delete-mod hard", 2)
        .says(&["--delete-mode"]);
}

#[test]
fn strings_from_the_portal_are_taken_as_pasted() {
    let mut s = with_program();
    s.configure("container = 'lake'");
    let head = "Server=tcp:x.database.windows.net,1433;Initial Catalog=d;";
    let tail = "MultipleActiveResultSets=False;Encrypt=True;TrustServerCertificate=False;Connection Timeout=30;";
    for (source, target) in [
        (
            "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=AA==;EndpointSuffix=core.chinacloudapi.cn",
            format!("{head}{tail}Authentication=\"Active Directory Default\";"),
        ),
        (
            "BlobEndpoint=https://a.blob.core.windows.net/;QueueEndpoint=https://a.queue.core.windows.net/;\
             SharedAccessSignature=sv=2024-11-04&ss=b&srt=sco&sp=rl&se=2027-01-01T00:00:00Z&spr=https&sig=a%2Bb%3D",
            format!("{head}Persist Security Info=False;User ID=u;Password=p;{tail}"),
        ),
        (
            "https://a.dfs.core.windows.net/lake",
            "Driver={ODBC Driver 18 for SQL Server};Server=tcp:x.database.windows.net,1433;Database=d;Uid=u;Pwd={p;q};\
             Encrypt=yes;TrustServerCertificate=no;Connection Timeout=30;"
                .into(),
        ),
    ] {
        s.set("TIDEMARK_SOURCE", source);
        s.set("TIDEMARK_TARGET", target);
        s.run(PACK, 0);
    }
}

#[test]
fn manual_has_every_flag_of_a_setting() {
    let help = Scene::sqlite().run("sync --help", 0).stdout;
    let flags = help
        .split_once("Settings:")
        .unwrap()
        .1
        .lines()
        .filter_map(|line| line.trim().strip_prefix("--"));
    let keys: Vec<_> = flags
        .map(|flag| flag.split(' ').next().unwrap().replace('-', "_"))
        .collect();
    let missing = keys.iter().filter(|key| {
        !include_str!("../../docs/reference/settings.md").contains(&format!("| `{key}` |"))
    });
    assert_eq!(
        (keys.len() > 20, missing.collect::<Vec<_>>()),
        (true, vec![])
    );
}
