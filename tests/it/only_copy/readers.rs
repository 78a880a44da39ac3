//! What the settings hide is shown by no reader, though the table may still hold it.

use super::{SETTINGS, all_of, purged};
use crate::choosing::hash;
use crate::handler::host::{Host, http, timer};
use crate::support::{Scene, on_each_target};

const CLEAR: [&str; 5] = ["a1", "b1", "b2", "d1", "e1"];

fn masking_names(s: &Scene, more: &str) -> String {
    let views = format!("[views.{}_v]\nstyle = 'active'\n", s.schema);
    SETTINGS.replace("[mask]", &format!("{views}[mask]\n{more}"))
}

fn of_view(s: &Scene) -> String {
    let separator = if s.is_sql_server() { "." } else { "_" };
    format!("SELECT * FROM {}_v{separator}t", s.schema)
}

/// Fails if the feed, the view or the quarantine gives a name in clear.
#[track_caller]
fn assert_no_reader_shows_names(s: &Scene) {
    let mut shown = String::new();
    for line in [
        "changes t",
        "changes t --kind snapshot",
        "quarantine list --json",
    ] {
        let done = s
            .command(&Vec::from_iter(line.split(' ')))
            .output()
            .unwrap();
        shown += &String::from_utf8(done.stdout).unwrap();
    }
    shown += &format!("{:?}", s.query(&of_view(s)));
    if s.is_sql_server() {
        let read = format!(
            "EXEC _rep.read_changes @table = N't', @schema = N'{}'",
            s.schema
        );
        shown += &format!("{:?}", s.try_query(&read));
    }
    let is_shown = |name: &&str| {
        shown.contains(&format!("\"{name}\"")) || shown.contains(&format!("\"{name}\\"))
    };
    assert!(!CLEAR.iter().any(is_shown), "{shown}");
}

#[test]
fn no_reader_shows_a_value_in_the_middle_of_its_masking() {
    on_each_target(|s| {
        purged(s);
        s.configure(masking_names(s, ""));
        s.sync();
        s.configure(masking_names(s, "'t.name' = 'hash'"));
        let mut steps = 0;
        while s
            .run("sync --yes --json --batch-rows 2 --time-budget 0", 0)
            .json()["work_left"]
            == true
        {
            assert_no_reader_shows_names(s);
            steps += 1;
        }
        assert!(steps > 3);
        s.run("changes t", 0).says(&[&hash("a1")]);
    });
}

#[test]
fn feed_refuses_a_table_whose_new_mask_waits_for_consent() {
    on_each_target(|s| {
        purged(s);
        s.configure(SETTINGS.replace("[mask]", "[mask]\n't.name' = 'null'"));
        let host = Host::start(s);
        host.send("POST /sync_timer", timer().to_string().as_bytes());
        assert_eq!(
            s.run("changes t", 1)
                .says(&["that the settings hide"])
                .stdout,
            ""
        );
        assert!(!s.run("quarantine list --json", 0).said.contains("e1\\"));
        let page = host.send(
            "POST /status",
            http("GET", "text/html").to_string().as_bytes(),
        );
        assert!(!page.response().2.contains("e1&quot;"));
        if s.is_sql_server() {
            let read = format!(
                "EXEC _rep.read_changes @table = N't', @schema = N'{}'",
                s.schema
            );
            assert!(s.try_query(&read).unwrap_err().contains("hide"));
        }

        s.configure(SETTINGS);
        s.sync();
        s.run("changes t", 0).says(&["a1"]);
    });
}

#[test]
fn feed_refuses_a_table_that_is_no_longer_selected_and_holds_what_is_now_hidden() {
    on_each_target(|s| {
        purged(s);
        let unselected = SETTINGS.replace("['t', ", "[");
        s.configure(unselected.replace("[mask]", "[mask]\n't.name' = 'null'"));
        s.sync();
        assert_eq!(all_of(s, "t").len(), 4);
        assert_eq!(
            s.run("changes t", 1)
                .says(&["that the settings hide"])
                .stdout,
            ""
        );
    });
}

#[test]
fn error_of_the_database_is_told_without_the_values_that_it_quotes() {
    on_each_target(|s| {
        purged(s);
        s.query(if s.is_sql_server() {
            "ALTER TABLE {s}t ADD CONSTRAINT own CHECK (name <> 'f4' OR CAST(name AS int) > 0)"
        } else {
            "CREATE TRIGGER own BEFORE INSERT ON t BEGIN SELECT json_extract('{}', NEW.name); END"
        });
        let said = s.run("sync", 1).says(&["[database]"]).said.clone();
        let told = format!("{said} {}", s.state("t")["error"]);
        let mut words = told.split(|it: char| !it.is_alphanumeric());
        assert!(!words.any(|word| word == "f4"), "{told}");
    });
}

#[test]
fn table_that_is_excluded_loses_its_view() {
    on_each_target(|s| {
        purged(s);
        s.configure(masking_names(s, ""));
        s.sync();
        assert_eq!(s.query(&of_view(s)).len(), 4);
        s.configure(masking_names(s, "").replace("['payroll']", "['payroll', 't']"));
        s.sync();
        assert!(s.try_query(&of_view(s)).is_err());
        s.run("changes t", 1).says(&["forget t --drop"]);
    });
}
