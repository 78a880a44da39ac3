//! What is not adopted, and what an adopted table says that it lacks.

use super::{
    ADOPT, IN_THE_LAKE, OLDEST, add_old, assert_whole, create, create_old, line, table,
    with_old_table,
};
use crate::support::db::NULL;
use crate::support::{Table, folder, key, on_each_target, stored_time};

#[test]
fn hole_before_the_lake_is_named_and_only_as_of_closes_it() {
    on_each_target(|s| {
        s.lake.add(OLDEST, &table(), &[line(3, 30, "c")]);
        create_old(s);
        add_old(s, &[(1, 1, 0, "a")]);
        s.run(ADOPT, 1)
            .says(&["reach only 2026", &folder(OLDEST), "--as-of"]);
        s.run(&format!("{ADOPT} --as-of {}", folder(OLDEST - 1)), 1);
        s.run(&format!("{ADOPT} --as-of 2999-01-01"), 2);
        add_old(s, &[(3, 30, IN_THE_LAKE, "c")]);
        let log = "old_DataverseToSQLPipelineProcessingLog";
        create(
            s,
            log,
            "Container nvarchar(99), Folder nvarchar(99), Status int",
        );
        s.query(&format!(
            "INSERT INTO {{s}}{log} VALUES ('c', '{}', 0), ('c', '{}', 1)",
            folder(4),
            folder(OLDEST)
        ));
        s.run(ADOPT, 1)
            .says(&[&format!("{} as not done", folder(4))]);
        assert!(!s.has_table("t"));
        s.run(&format!("{ADOPT} --as-of {}", stored_time(IN_THE_LAKE)), 0);
        assert_whole(s);
    });
}

#[test]
fn partial_table_is_completed_and_a_whole_one_refused() {
    on_each_target(|s| {
        with_old_table(s);
        s.run("doctor", 0)
            .says(&["--prefix old_` can start these", "`tidemark adopt t`"]);
        s.query(&format!(
            "UPDATE {{s}}old_t SET name = 'cut', SinkModifiedOn = '{}' WHERE name = 'c'",
            stored_time(IN_THE_LAKE + 9)
        ));
        s.lake.add(OLDEST + 1, &table(), &[table().delete(2, 31)]);
        s.run("sync", 1)
            .says(&["`tidemark adopt t`, or set `application`"]);
        s.run(ADOPT, 0);
        assert_eq!(s.live("t", "name"), ["a", "c"]);
        assert_whole(s);
        s.run(&format!("{ADOPT} t"), 1).says(&["is loaded already"]);
        s.run(ADOPT, 0)
            .says(&["loaded already", "forget TABLE --drop"]);
        s.run("reload t", 1);
        s.run("verify --repair", 0);
        assert_eq!(s.live("t", "name"), ["a", "c"]);
        let audit = format!(
            "SELECT * FROM {{rep}}audit WHERE action_name = 'adopt' AND schema_name = '{}'",
            s.schema
        );
        assert_eq!(s.query(&audit).len(), 1);
    });
}

#[test]
fn table_that_has_passed_over_folders_stays_partial() {
    on_each_target(|s| {
        s.lake.add(
            0,
            &table(),
            &[table().upsert(9, 1, &["deleted in a purged folder"])],
        );
        s.sync();
        (0..=1).for_each(|n| s.lake.remove(&folder(n)));
        with_old_table(s);
        s.run("reload t --force", 0);
        s.run(ADOPT, 0);
        assert_eq!(
            s.run("status --json", 0).json()["tables"][0]["partial"],
            true
        );
    });
}

#[test]
fn source_that_has_everything_removes_the_rows_that_the_old_loader_kept() {
    on_each_target(|s| {
        let t = table().exported(Some(IN_THE_LAKE));
        s.lake.add(OLDEST, &t, &[line(1, 1, "a"), line(2, 2, "b")]);
        create_old(s);
        add_old(s, &[1, 2, 3].map(|n| (n, n as i64, IN_THE_LAKE, "old")));
        s.run(ADOPT, 0);
        assert_eq!(s.live("t", "name"), ["a", "b"]);
        assert_whole(s);
    });
}

#[test]
fn missing_column_is_a_gap_and_no_filter_goes_by_it() {
    on_each_target(|s| {
        with_old_table(s);
        s.lake.add(OLDEST + 1, &table().with("city:string"), &[]);
        s.configure("[table.t]\nwhere = \"city = 'Ulm'\"\n");
        s.run(ADOPT, 1).says(&["the filter reads `city`"]);
        s.configure("");
        s.run(&format!("{ADOPT} --yes"), 1)
            .says(&["lacks the column `city`"]);
        assert_eq!(s.live("t", "name"), ["a", "b", "c"]);
        s.configure("[table.t]\nexclude_columns = ['city']\n");
        s.run("sync --yes", 0);
    });
}

#[test]
fn delete_flag_of_another_name_is_refused() {
    on_each_target(|s| {
        s.lake.add(OLDEST, &table(), &[]);
        create_old(s);
        add_old(s, &[(1, 1, IN_THE_LAKE, "a")]);
        s.query("ALTER TABLE {s}old_t ADD IsDeleted bit");
        s.run(ADOPT, 1).says(&["`IsDeleted` that the export lacks"]);
        assert!(!s.has_table("t"));
    });
}

#[test]
fn unreadable_type_is_an_error_and_a_bad_row_is_quarantined() {
    on_each_target(|s| {
        s.lake.add(OLDEST, &table().with("photo:string"), &[]);
        create_old(s);
        add_old(s, &[(1, 1, IN_THE_LAKE, "a")]);
        s.query("ALTER TABLE {s}old_t ADD photo varbinary(9)");
        s.query("INSERT INTO {s}old_t (versionnumber, name) VALUES (5, 'without a key')");
        s.run(ADOPT, 1).says(&["`photo` has the type varbinary"]);
        s.configure("[table.t]\nexclude_columns = ['photo']\n");
        s.run(ADOPT, 1).says(&["`Id` is empty"]);
        assert_eq!(
            (s.live("t", "name"), &*s.state("t")["state"]),
            (vec!["a".to_owned()], "attention")
        );
    });
}

#[test]
fn old_rows_pass_the_filter_and_the_masks_under_names_without_mserp() {
    on_each_target(|s| {
        let t = Table::new("mserp_t", &["mserp_name:string", "mserp_dataareaid:string"])
            .exported(Some(60));
        s.lake
            .folder(OLDEST, &[&t, &Table::new("u", &["dataareaid:string"])], &[]);
        create(
            s,
            "old_t",
            "Id nvarchar(100), versionnumber bigint, name nvarchar(9), dataareaid nvarchar(4)",
        );
        s.query(&format!(
            "INSERT INTO {{s}}old_t VALUES ('{}', 1, 'secret', 'usmf'), ('{}', 2, 'other', 'demf')",
            key(1),
            key(2)
        ));
        s.configure("companies = ['usmf']\n[mask]\nmserp_name = 'null'\n");
        s.run(&format!("{ADOPT} --as-of {}", folder(OLDEST)), 0)
            .says(&["have no old table, and are not adopted: u"]);
        assert_eq!(
            (s.rows("mserp_t").len(), s.live("mserp_t", "mserp_name")),
            (1, vec![NULL.to_owned()])
        );
        s.run("adopt u", 1).says(&["no old table `u`"]);
    });
}

#[test]
fn log_proves_nothing_for_an_empty_table_or_past_a_failed_folder_that_is_gone() {
    on_each_target(|s| {
        s.lake.add(OLDEST, &table(), &[line(3, 30, "c")]);
        s.lake.add(OLDEST + 2, &table(), &[]);
        let _ = std::fs::remove_dir_all(s.lake.root.join(folder(OLDEST + 1)));

        create_old(s);
        let log = "old_DataverseToSQLPipelineProcessingLog";
        create(
            s,
            log,
            "Container nvarchar(99), Folder nvarchar(99), Status int",
        );
        let add = |n, status| {
            s.query(&format!(
                "INSERT INTO {{s}}{log} VALUES ('c', '{}', {status})",
                folder(n)
            ))
        };
        add(OLDEST, 1);
        add(OLDEST + 2, 0);
        s.run(ADOPT, 1).says(&["the old table is empty"]);
        s.run("sync", 1);
        s.run(ADOPT, 1).says(&["the old table is empty"]);

        s.run(
            &format!("adopt t --prefix stage_ --as-of {}", folder(OLDEST)),
            1,
        )
        .says(&["is a staging table"]);
        add_old(s, &[(1, 1, 0, "a")]);
        add(OLDEST + 1, 0);
        s.run(ADOPT, 1)
            .says(&[&format!("{} as not done", folder(OLDEST + 1))]);
        create(s, "old_DeleteLog", "RecordId nvarchar(99)");
        s.run(ADOPT, 1).says(&["no column `EntityName`"]);
    });
}
