//! A release leaves a database in the middle of its work, and this build goes on from there.
//!
//! Each database has history, a quarantined row, an erased key, and a consumer with a token that it
//! has not acknowledged.

use std::collections::BTreeSet;

use super::sources::{Change, EMAIL, Kind, Source};
use super::{dump, fixture, released, write_fixture};
use crate::choosing::{KEY, hash};
use crate::support::db::{NULL, Row};
use crate::support::scene::{BINARY, on_each_new_database};
use crate::support::{Scene, key};

const SETTINGS: &str = "history = true\nretention_days = 36500\n\
                        [table.account]\ntypes = { qty = 'int64' }\n";
/// What format 2 adds. It follows `SETTINGS`, and passes every row of `ROUNDS`.
const OF_FORMAT_2: &str = "where = \"name <> 'unwanted'\"\nindexes = [['name']]\n\
                           [mask]\nemail = 'hash'\n\
                           [group.g]\ntables = ['account']\nafter_sync = 'SELECT 1'\n\
                           [views.v]\nstyle = 'active'\n";
const ERASED: u64 = 4;
const ROUNDS: [&[Change]; 4] = [
    &[
        (1, Some(["a1", "1"])),
        (2, Some(["b1", "1"])),
        (3, Some(["c1", "1"])),
        (ERASED, Some(["d1", "1"])),
        (5, Some(["e1", "1"])),
        (6, Some(["f1", "1"])),
        (7, Some(["g1", "many"])),
    ],
    &[(1, Some(["a2", "2"])), (2, None)],
    &[
        (3, Some(["c3", "3"])),
        (ERASED, Some(["d3", "3"])),
        (5, Some(["e3", "3"])),
        (8, Some(["h3", "3"])),
        (6, None),
    ],
    &[(7, Some(["g4", "4"])), (ERASED, Some(["d4", "4"]))],
];
const KINDS: [Kind; 5] = [
    Kind::Folders,
    Kind::AppendOnly,
    Kind::InPlace,
    Kind::Delta,
    Kind::Dataverse,
];
/// The records that the earlier release reads of its last work.
const BEGUN: u64 = 2;
const TOKEN: &str = "-- The token that is not acknowledged: ";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cut {
    MidFile,
    MidReload,
}

#[derive(Clone, Copy, Debug)]
struct State {
    format: u32,
    kind: Kind,
    cut: Cut,
}

fn states_of_format_1() -> impl Iterator<Item = State> {
    let cuts = |kind| {
        [Cut::MidFile, Cut::MidReload].map(|cut| State {
            format: 1,
            kind,
            cut,
        })
    };
    KINDS.into_iter().flat_map(cuts)
}

const STATE_OF_FORMAT_2: State = State {
    format: 2,
    kind: Kind::Folders,
    cut: Cut::MidReload,
};

impl State {
    fn file(self) -> String {
        format!("format-{}/{:?}-{:?}.sql", self.format, self.kind, self.cut).to_lowercase()
    }

    fn set_up(self, s: &mut Scene) -> Source {
        let added = if self.format == 2 { OF_FORMAT_2 } else { "" };
        s.configure(format!("{SETTINGS}{added}"));
        s.set("TIDEMARK_MASK_KEY", KEY);
        Source::start(s, self.kind)
    }

    /// The records of the read that is cut short.
    fn records(self) -> u64 {
        let (all_changes, keys, live_keys, last_changes) = (14, 8, 6, 5);
        match (self.kind, self.cut) {
            (Kind::Delta, _) => keys,
            (Kind::InPlace, _) | (Kind::Dataverse, Cut::MidReload) => live_keys,
            (_, Cut::MidReload) => all_changes,
            (_, Cut::MidFile) => last_changes,
        }
    }

    /// With the scene's binary. Returns the token.
    fn leave(self, s: &Scene, source: &mut Source) -> String {
        source.publish(s, 1, ROUNDS[0]);
        s.run("sync", 1);
        s.run(&format!("erase account {}", key(ERASED)), 0);
        s.run("changes account --consumer reader --ack", 0);
        source.publish(s, 2, ROUNDS[1]);
        sync_past_the_bad_row(s);
        let read = s.run("changes account --consumer reader --json", 0).json();
        source.publish(s, 3, ROUNDS[2]);
        let command = match self.cut {
            Cut::MidFile => "sync",
            Cut::MidReload => "reload account",
        };
        let line = format!("{command} --json --batch-rows {BEGUN} --time-budget 0");
        let begun = s.run(&line, 0).json();
        assert_eq!(begun["tables"][0]["records"], BEGUN, "{self:?}");
        assert_eq!(begun["work_left"], true, "{self:?}");
        read["token"].as_str().unwrap().to_owned()
    }

    fn go_on(self, s: &mut Scene, source: &mut Source, token: &str) {
        s.binary = BINARY.into();
        let before = s.rows("account");
        assert_eq!(
            s.run("status --json", 1).json()["tables"][0]["error"]["kind"],
            "quarantined"
        );
        let records = sync_past_the_bad_row(s);
        assert_eq!(BEGUN + records, self.records(), "{self:?} reads too much");
        assert_eq!(s.live("account", "name"), ["a2", "c3", "e3", "h3"]);
        let after = s.rows("account");
        assert_eq!(after[&key(1)], before[&key(1)], "{self:?}");
        assert_eq!(s.state("account")["quarantined"], "1", "{self:?}");
        assert_eq!(s.state("account")["error_kind"], "quarantined", "{self:?}");

        let history = s.query("SELECT name, _valid_to_utc FROM {s}account_history");
        let version = |row: &Row| match row["_valid_to_utc"].as_str() {
            NULL => row["name"].clone(),
            _ => format!("({})", row["name"]),
        };
        let versions = BTreeSet::from_iter(history.iter().map(version));
        let expected = "(a1) (b1) (c1) (e1) (f1) a2 c3 e3 h3";
        assert_eq!(Vec::from_iter(versions).join(" "), expected, "{self:?}");

        let round_3 = "delete 6, upsert 3, upsert 5, upsert 8";
        let rounds_2_and_3 = "delete 2, delete 6, upsert 1, upsert 3, upsert 5, upsert 8";
        assert_eq!(unacknowledged(s), rounds_2_and_3, "{self:?}");
        s.run(
            &format!("changes account --consumer reader --ack-through {token}"),
            0,
        );
        assert_eq!(unacknowledged(s), round_3, "{self:?}");

        source.publish(s, 4, ROUNDS[3]);
        // A replica of unknown kind is read afresh now, which meets the bad row once more.
        let said = s.command(&["sync"]).output().unwrap().stderr;
        assert!(
            !String::from_utf8(said).unwrap().contains("error:"),
            "{self:?}"
        );
        assert_eq!(s.live("account", "name"), ["a2", "c3", "e3", "g4", "h3"]);
        // The bad row's record has a newer version now. Where every version is delivered, the history still lacks it.
        s.run("quarantine drop --all", 0);
        s.run("status --max-lag none", 0);
        s.run("verify", 0);
    }

    fn go_on_from_fixture(self) -> Scene {
        let mut s = Scene::sqlite();
        let mut source = self.set_up(&mut s);
        for (round, changes) in (1..).zip(&ROUNDS[..3]) {
            source.publish(&s, round, changes);
        }
        let script = std::fs::read_to_string(fixture(&self.file())).unwrap();
        dump::load(&s, &script, &source.placeholders(&s));
        let token = script.lines().find_map(|line| line.strip_prefix(TOKEN));
        self.go_on(&mut s, &mut source, token.unwrap());
        s
    }

    /// The binary must be of this state's format.
    fn write_fixture(self, binary: std::path::PathBuf) {
        let mut s = Scene::sqlite();
        s.binary = binary;
        let mut source = self.set_up(&mut s);
        let token = self.leave(&s, &mut source);
        assert_eq!(format_of(&s), self.format.to_string());
        let script = dump::write(&s, &source.placeholders(&s));
        write_fixture(&self.file(), &format!("{TOKEN}{token}\n{script}"));
    }
}

fn format_of(s: &Scene) -> String {
    s.query("SELECT version FROM {rep}format")[0]["version"].clone()
}

/// Returns how many records were read. The exit code is 1 where the bad row is among them.
fn sync_past_the_bad_row(s: &Scene) -> u64 {
    let done = s.command(&["sync", "--json"]).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&done.stdout).unwrap();
    let table = &report["tables"][0];
    // To the releases, a quarantined row was no error.
    let kind = (s.binary == *BINARY).then_some("quarantined");
    assert_eq!(table["error"]["kind"].as_str(), kind, "{report}");

    assert_eq!(table["work_left"], false, "{report}");
    table["records"].as_u64().unwrap()
}

fn unacknowledged(s: &Scene) -> String {
    let read = s.run("changes account --consumer reader --json", 0).json();
    let change = |change: &serde_json::Value| {
        let n = change["Id"].as_str().unwrap().chars().last().unwrap();
        format!("{} {n}", change["_op"].as_str().unwrap())
    };
    let changes = BTreeSet::from_iter(read["changes"].as_array().unwrap().iter().map(change));
    Vec::from_iter(changes).join(", ")
}

#[test]
fn each_stored_state_of_format_1_goes_on_where_it_stood() {
    for state in states_of_format_1() {
        assert_eq!(format_of(&state.go_on_from_fixture()), "3");
    }
}

#[test]
fn stored_state_of_format_2_goes_on_with_its_mask_group_and_view() {
    let s = STATE_OF_FORMAT_2.go_on_from_fixture();
    let group = &s.query("SELECT * FROM _rep_groups")[0];
    assert_eq!(
        [&group["is_whole"], &group["after_sync_state"]],
        ["1", "ok"]
    );
    let shown = s.query("SELECT email FROM v_account");
    assert!(shown.len() == 5 && shown.iter().all(|row| row["email"] == hash(EMAIL)));
}

#[test]
#[ignore = "takes the binary of release 0.1.0: run scripts/upgrade"]
fn each_state_that_release_0_1_leaves_goes_on_where_it_stood() {
    for state in states_of_format_1() {
        state.write_fixture(released("0_1"));
        on_each_new_database(|s| {
            s.binary = released("0_1");
            let mut source = state.set_up(s);
            let token = state.leave(s, &mut source);
            assert_eq!(format_of(s), "1");
            state.go_on(s, &mut source, &token);
        });
    }
}

#[test]
#[ignore = "takes the binary of release 0.2.0: run scripts/upgrade"]
fn state_that_release_0_2_leaves_goes_on_where_it_stood() {
    STATE_OF_FORMAT_2.write_fixture(released("0_2"));
    on_each_new_database(|s| {
        s.binary = released("0_2");
        let mut source = STATE_OF_FORMAT_2.set_up(s);
        let token = STATE_OF_FORMAT_2.leave(s, &mut source);
        STATE_OF_FORMAT_2.go_on(s, &mut source, &token);
    });
}
