//! Slips in the settings, and a command without them, copy nothing that should stay out.

use crate::support::{Scene, Table, on_each_target};

fn export(s: &Scene) {
    let tables = ["contact", "hcmworker", "custstaging"]
        .map(|name| Table::new(name, &["name:string", "governmentid:string"]));
    let rows = [tables[0].upsert(1, 1, &["a", "123"])];
    let paths = tables
        .each_ref()
        .map(|table| format!("{}/1.csv", table.name));
    s.lake.folder(
        1,
        &tables.each_ref(),
        &paths.each_ref().map(|path| (&**path, &rows[..])),
    );
}

#[test]
fn command_without_the_file_copies_no_more_than_the_file_allowed() {
    on_each_target(|s| {
        export(s);
        s.configure(
            "exclude_tables = ['hcm*']\n[table.contact]\nexclude_columns = ['governmentid']",
        );
        s.sync();
        std::fs::remove_file(s.path("tidemark.toml")).unwrap();
        for line in [
            "sync",
            "sync --table contact",
            "reload contact",
            "doctor",
            "sync --tables custstaging",
            "sync",
        ] {
            s.run(line, 0).says(&["the target remembers"]);
        }
        s.run("sync --tables hcmworker", 0);
        assert!(
            !s.has_table("hcmworker")
                && !s
                    .rows("contact")
                    .values()
                    .any(|row| row.contains_key("governmentid"))
        );

        let printed = s.run("settings", 0).stdout;
        assert!(!printed.contains("target ="), "{printed}");
        s.configure(printed);
        s.sync().says(&["Nothing new. Tables checked: 2"]);
    });
}

#[test]
fn settings_that_came_from_flags_bind_no_later_command() {
    let s = Scene::sqlite();
    export(&s);
    s.run("sync --tables contact", 0);
    s.sync();
    assert!(s.has_table("hcmworker"));
}

#[test]
fn restriction_that_nearly_names_a_table_stops_that_table_first() {
    for slip in [
        "[table.contacts]\nexclude_columns = ['governmentid']",
        "[table.contacts]\nwhere = 'name IS NULL'",
        "[mask]\n'contcat.governmentid' = 'null'",
        "exclude_tables = ['contacts']",
    ] {
        let s = Scene::sqlite();
        export(&s);
        s.configure(slip);
        s.run("sync", 1)
            .says(&["nearly names this one", "Correct it to `contact`"]);
        assert!(
            !s.has_table("contact") && s.has_table("hcmworker"),
            "{slip}"
        );
        s.run("status", 1).says(&["nearly names"]);
    }
}

#[test]
fn what_matches_nothing_gets_a_message() {
    let s = Scene::sqlite();
    export(&s);
    s.configure("tables = ['c*', 'vend*']\n[mask]\n'*email*' = 'null'\n[table.'sales*']\nhistory = true\n[table.contacts]\nhistory = true");
    for command in ["doctor", "plan", "sync"] {
        s.run(command, 0).says(&[
            "`vend*` in `tables` matches no table",
            "the mask `*email*` matches no column",
            "[table.sales*] matches no table",
            "Did you mean `contact`?",
        ]);
    }
    s.run("sync --tables !contact", 2).says(&["exclude_tables"]);
}

#[test]
fn own_section_beats_a_pattern_key_by_key() {
    let s = Scene::sqlite();
    export(&s);
    s.configure("[table.'c*']\nhistory = true\nexclude_columns = ['governmentid', 'absent']\n[table.contact]\nhistory = false");
    s.sync();
    assert!(s.has_table("custstaging_history") && !s.has_table("contact_history"));
    assert!(s.try_query("SELECT governmentid FROM contact").is_err());
}

#[test]
fn excluded_table_that_is_still_stored_is_warned_of() {
    let s = Scene::sqlite();
    export(&s);
    s.sync();
    s.configure("exclude_tables = ['hcm*']");
    s.run("status", 0)
        .says(&["tidemark forget hcmworker --drop"]);
}

#[test]
fn pattern_among_columns_is_refused() {
    let s = Scene::sqlite();
    export(&s);
    s.configure("[table.'c*']\nexclude_columns = ['government*']");
    s.run("sync", 2).says(&["`government*` is a pattern"]);
}

#[test]
fn hidden_column_that_is_renamed_at_the_source_is_not_copied_in_clear() {
    for (settings, mended) in [
        (
            "[mask]\nemail = 'null'",
            "[mask]\nemail = 'null'\naddress = 'null'",
        ),
        (
            "[table.'t*']\nexclude_columns = ['email']",
            "[table.t]\nexclude_columns = ['email', 'address']",
        ),
    ] {
        on_each_target(|s| {
            let [old, new] = ["email:string", "address:string"].map(|it| Table::plain().with(it));
            s.configure(settings);
            s.lake.add(1, &old, &[old.upsert(1, 1, &["a", "hush"])]);
            s.sync();
            s.lake.add(2, &new, &[new.upsert(2, 2, &["b", "hush"])]);
            s.run("sync", 1).says(&["`email`", "`address`", "`keep`"]);
            assert_eq!(s.live("t", "name"), ["a"]);
            s.configure(mended);
            s.sync();
            assert_eq!(s.live("t", "name"), ["a", "b"]);
            assert!(!format!("{:?}", s.rows("t")).contains("hush"));
        });
    }
}

#[test]
fn exclusion_of_a_pattern_that_nearly_names_a_column_stops_its_table() {
    let s = Scene::sqlite();
    export(&s);
    s.configure("[table.'c*']\nexclude_columns = ['govermentid']");
    s.run("sync", 1).says(&["Did you mean `governmentid`?"]);
    assert!(!s.has_table("contact") && s.has_table("hcmworker"));
}

#[test]
fn column_that_only_the_first_files_have_can_be_hidden_by_name() {
    for settings in [
        "[mask]\n't.email' = 'null'",
        "[mask]\nemail = 'null'",
        "[table.t]\nexclude_columns = ['email']",
    ] {
        let (s, new) = (Scene::sqlite(), Table::plain());
        let old = new.with("email:string");
        s.lake.add(1, &old, &[old.upsert(1, 1, &["a", "hush"])]);
        s.lake.add(2, &new, &[new.upsert(2, 2, &["b"])]);
        s.configure(settings);
        s.sync();
        assert_eq!(s.live("t", "name"), ["a", "b"]);
        assert!(!format!("{:?}", s.rows("t")).contains("hush"));
    }
}
