//! Real processes race on one target and are killed at random moments.

use std::collections::BTreeMap;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::db::Row;
use crate::support::story::{self, Story};
use crate::support::{Scene, rounds};

const FOLDERS: usize = 6;

/// Follows a table as `docs/reference/feed.md` tells readers to.
#[derive(Default)]
struct Reader {
    last: Option<String>,
    rows: BTreeMap<String, Row>,
}

impl Reader {
    /// A query may fail while the table is being made or altered; the next poll takes the same range again.
    fn poll(&mut self, s: &Scene) -> Option<()> {
        let state = format!(
            "SELECT published_utc FROM {{rep}}status WHERE schema_name = '{}' AND published_utc IS NOT NULL",
            s.schema
        );
        let published = s.try_query(&state).ok()?.pop()?.remove("published_utc")?;
        let last = self.last.as_deref().unwrap_or("2000-01-01T00:00:00");
        let rows = s
            .try_query(&format!("SELECT * FROM {{s}}t WHERE _updated_utc > '{last}' AND _updated_utc <= '{published}'"))
            .ok()?;
        self.rows
            .extend(rows.into_iter().map(|row| (row["id"].clone(), row)));
        self.last = Some(published);
        Some(())
    }
}

/// Readers are not told when only the Sink columns change.
fn without_sink(mut rows: story::Rows) -> story::Rows {
    rows.values_mut()
        .for_each(|values| drop(values.drain(2..4)));
    rows
}

/// Returns how many processes were killed while they ran.
fn race(s: &mut Scene, seed: u64, lifetime: Duration) -> u64 {
    let (story, mut rng, mut reader, mut kills) = (
        Story::new(seed * 31 + 40, FOLDERS, 30),
        Rng::with_seed(seed),
        Reader::default(),
        0,
    );
    let hard = seed % 3 == 2;
    s.set("TIDEMARK_DELETE_MODE", if hard { "hard" } else { "soft" });
    s.set("TIDEMARK_HISTORY", "true");
    for n in 0..FOLDERS {
        story.write(&s.lake, n);
        let start = |_| {
            let command = if rng.u8(..6) == 0 {
                &["reload", "t"][..]
            } else {
                &["sync"]
            };
            let mut command =
                s.command(&[command, &["--batch-rows", rng.choice(["2", "7"]).unwrap()]].concat());
            (
                command
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
                Instant::now() + lifetime.mul_f64(rng.f64()),
            )
        };
        let mut running: Vec<(Child, Instant)> =
            (0..2 + (seed + n as u64) % 3).map(start).collect();
        running.sort_by_key(|(_, end)| *end);
        for (mut child, end) in running {
            std::thread::sleep(end.saturating_duration_since(Instant::now()));
            child.kill().unwrap();
            let code = child.wait().unwrap().code();
            assert!(
                matches!(code, None | Some(0 | 1)),
                "seed {seed}: a run ended with {code:?}"
            );
            kills += u64::from(code.is_none());
        }
        reader.poll(s);
    }
    // The server may take a moment to release the lock of a killed run.
    let is_done = |s: &Scene| {
        let report: serde_json::Value =
            serde_json::from_slice(&s.command(&["sync", "--json"]).output().unwrap().stdout)
                .unwrap();
        report["error"].is_null() && report["tables"].as_array().unwrap().iter().all(is_at_rest)
    };
    assert!(
        (0..10).any(|_| is_done(s)),
        "seed {seed}: {:?}",
        s.state("t")
    );
    reader.poll(s).unwrap();

    let expected = story.expected(FOLDERS, hard);
    assert_eq!(
        story::found(&s.query("SELECT * FROM {s}t")),
        expected,
        "seed {seed}"
    );
    assert_eq!(
        story::found_history(&s.query("SELECT * FROM {s}t_history")),
        story.expected_history(),
        "seed {seed}"
    );
    assert_eq!(
        s.state("t")["row_count"],
        story.expected(FOLDERS, true).len().to_string(),
        "seed {seed}"
    );
    assert!(s.rows("stage_t").is_empty(), "seed {seed}");
    reader
        .rows
        .retain(|key, _| !hard || expected.contains_key(key));
    assert_eq!(
        without_sink(story::found(&reader.rows.into_values().collect::<Vec<_>>())),
        without_sink(expected),
        "seed {seed}"
    );
    kills
}

fn kill_at_least(wanted: u64, scene: impl Fn() -> Scene) {
    let trial = scene();
    // Kills are spread over about twice the time that an undisturbed first load takes here.
    Story::new(40, FOLDERS, 30).write(&trial.lake, 0);
    let began = Instant::now();
    trial
        .command(&["sync", "--batch-rows", "4", "--history"])
        .output()
        .unwrap();
    let (lifetime, mut kills, mut seed) = (began.elapsed() * 2, 0, 0);
    while kills < wanted {
        assert!(seed < 10 * wanted, "the runs end before they can be killed");
        kills += race(&mut scene(), seed, lifetime);
        seed += 1;
    }
    println!("{kills} kills in {seed} histories");
}

/// Stories have bad rows and doubtful deletes, for which a table needs attention.
fn is_at_rest(table: &serde_json::Value) -> bool {
    let is_known = matches!(
        table["error"]["kind"].as_str(),
        Some("quarantined" | "source")
    );
    table["state"] == "ok"
        || (table["state"] == "attention" && is_known && table["work_left"] == false)
}

#[test]
fn killed_and_racing_runs_leave_what_the_oracle_says_on_sqlite() {
    kill_at_least(rounds("TIDEMARK_TEST_KILLS", 40), Scene::sqlite);
}

#[test]
#[ignore = "needs a live SQL Server"]
fn killed_and_racing_runs_leave_what_the_oracle_says_on_sql_server() {
    kill_at_least(rounds("TIDEMARK_TEST_KILLS", 40) / 8, Scene::sql_server);
}
