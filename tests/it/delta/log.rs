//! Which files the log leads to, and which it must not.

use serde_json::json;

use super::writer::{Delta, row, with, with_delta};
use crate::support::blobs::Blobs;
use crate::support::key;

fn create_with_vectors(delta: &Delta) {
    let rows = [(1, "a"), (2, "b"), (3, "c"), (4, "d")].map(|(n, name)| row(n, 1, 1, name));
    delta.order_rows("write", &rows, json!({"mode": "append", "vectors": true}));
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn only_files_added_since_the_last_version_are_read() {
    with_delta(|s, d| {
        let blobs = Blobs::serve(&s.lake.root);
        s.set("TIDEMARK_SOURCE", blobs.url());
        let in_year = |row, year: u32| with(row, json!({"PartitionId": year.to_string()}));
        d.append(&[1, 2, 3].map(|n| in_year(row(n, 1, 1, "a"), 2020 + n as u32)));
        s.sync();
        d.merge(&[in_year(row(2, 2, 2, "b"), 2022)]);
        d.order("compact", json!({}));
        blobs.take_requests();
        assert_eq!(
            s.run("status --json", 0).json()["tables"][0]["state"],
            "behind"
        );
        s.sync();
        assert_eq!(s.live("t", "name"), ["a", "b", "a"]);
        let requests = blobs.take_requests();
        let was_read = |part: &str| {
            requests
                .iter()
                .any(|request| request.starts_with("GET") && request.contains(part))
        };
        assert_eq!(
            ["=2021/", "=2022/", "=2023/", "checkpoint.parquet"].map(was_read),
            [false, true, false, true]
        );

        s.sync();
        let idle = blobs.take_requests();
        assert!(
            idle.len() <= 5
                && !idle
                    .iter()
                    .any(|request| request.starts_with("GET deltalake")),
            "{idle:?}"
        );
    });
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn version_that_is_cleaned_away_during_a_read_leads_to_a_full_read() {
    for cleaning in ["compact", "vacuum"] {
        with_delta(|s, d| {
            d.append(&[1, 2, 3].map(|n| row(n, 1, 1, "a")));
            s.run("sync --time-budget 0 --batch-rows 1", 0);
            d.overwrite(&[2, 3].map(|n| row(n, 2, 2, "b")));
            d.order(cleaning, json!({}));
            s.run("sync", 2).says(&["read afresh", "lacks 1 live row"]);
            s.run("sync --yes", 0);
            assert_eq!(s.live("t", "name"), ["b", "b"]);
        });
    }
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn refusal_and_outage_of_storage_are_told_apart_within_a_data_file() {
    with_delta(|s, d| {
        let blobs = Blobs::serve(&s.lake.root);
        s.set("TIDEMARK_SOURCE", blobs.url());
        d.append(&[row(1, 1, 1, "a")]);
        let fail = |status, mut times: u32| {
            blobs.traffic.lock().unwrap().hook = Some(Box::new(move |_, request| {
                times = times.checked_sub(request.ends_with(".parquet").then_some(1)?)?;
                Some(status)
            }));
        };
        fail(403, u32::MAX);
        s.run("sync", 1).says(&["Storage Blob Data Reader"]);
        // One more than the storage client tries by itself.
        fail(503, 5);
        s.sync();
        assert_eq!(s.live("t", "name"), ["a"]);
    });
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn deletion_vectors_hide_rows_from_a_first_load_and_from_later_syncs() {
    with_delta(|s, d| {
        create_with_vectors(d);
        d.order("mask", json!({"keys": [key(2)], "inline": true}));
        s.run("sync --time-budget 0 --batch-rows 2", 0);
        s.sync();
        assert_eq!(
            (s.live("t", "name").concat(), s.rows("t").len()),
            ("acd".into(), 3)
        );
        d.order("mask", json!({"keys": [key(1), key(2), key(3)]}));
        d.append(&[row(1, 2, 2, "A")]);
        s.sync();
        assert_eq!(s.live("t", "name"), ["A", "d"]);
        s.run("verify", 0);
    });
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn vector_that_has_grown_costs_only_the_rows_that_changed_and_still_shows_a_loss() {
    with_delta(|s, d| {
        s.configure("[table.t]\nwhere = \"name <> 'b'\"");
        create_with_vectors(d);
        s.sync();
        // The row that goes here was filtered out, and the other comes again.
        d.order("mask", json!({"keys": [key(1), key(2)]}));
        d.append(&[row(1, 2, 2, "A")]);
        assert_eq!(s.run("sync --json", 0).json()["tables"][0]["records"], 1);
        assert_eq!(s.live("t", "name"), ["A", "c", "d"]);
        d.order("mask", json!({"keys": [key(1)]}));
        s.sync().says(&["read afresh"]);
        assert_eq!(s.live("t", "name"), ["c", "d"]);
    });
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn vector_that_hides_other_rows_of_the_same_number_is_followed() {
    for inline in [false, true] {
        with_delta(|s, d| {
            create_with_vectors(d);
            for (hidden, live) in [(1, ["b", "c", "d"]), (2, ["a", "c", "d"])] {
                d.order("mask", json!({"keys": [key(hidden)], "inline": inline}));
                s.sync();
                assert_eq!(s.live("t", "name"), live);
            }
        });
    }
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn file_outside_the_tables_folder_is_refused_and_not_fetched() {
    with_delta(|s, d| {
        let (source, elsewhere) = (Blobs::serve(&s.lake.root), Blobs::serve(&s.lake.root));
        s.set("TIDEMARK_SOURCE", source.url());
        create_with_vectors(d);
        s.sync();
        let signed = elsewhere.url().replace('?', "/stray?sp=r&");
        for place in [
            &signed,
            "file:///stray/file",
            "../stray/",
            "%2e%2e%2fstray/",
        ] {
            let add = json!({"path": place, "partitionValues": {"PartitionId": "1"}, "size": 900, "modificationTime": 1, "dataChange": true});
            for (job, arguments) in [
                ("commit", json!({"actions": [{"add": add}]})),
                ("mask", json!({"keys": [key(1)], "location": place})),
            ] {
                d.order(job, arguments);
                s.run("sync", 1).says(&["outside the table's folder"]);
                s.lake.remove(&format!(
                    "deltalake/t_partitioned/_delta_log/{:020}.json",
                    1
                ));
            }
        }
        assert_eq!(elsewhere.take_requests(), [""; 0]);
        assert!(
            !source
                .take_requests()
                .iter()
                .any(|request| request.contains("stray"))
        );
        assert_eq!(s.live("t", "name").len(), 4);
    });
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn checkpoint_sidecar_outside_the_tables_folder_is_refused_and_not_fetched() {
    with_delta(|s, d| {
        let elsewhere = Blobs::serve(&s.lake.root);
        d.append(&[row(1, 1, 1, "a")]);
        let log = "deltalake/t_partitioned/_delta_log/00000000000000000000";
        let commit = std::fs::read_to_string(s.lake.root.join(format!("{log}.json"))).unwrap();
        let features = ["v2Checkpoint"];
        let actions = [
            json!({"checkpointMetadata": {"version": 0}}),
            json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}}),
            commit
                .lines()
                .find(|line| line.starts_with("{\"metaData"))
                .unwrap()
                .parse()
                .unwrap(),
            json!({"sidecar": {"path": elsewhere.url().replace('?', "/stray?sp=r&"), "sizeInBytes": 900, "modificationTime": 1}}),
        ];
        s.lake.write(
            &format!("{log}.checkpoint.{}.json", key(1)),
            actions.map(|action| action.to_string()).join("\n"),
        );
        s.run("sync", 1).says(&["outside the table's folder"]);
        assert_eq!(elsewhere.take_requests(), [""; 0]);
    });
}
