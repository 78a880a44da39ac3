//! `axdb`: inheritance, AxDB's names, and entities.

use super::{configure, export, fno, has_view, lines, put, query, remove, shown};
use crate::support::db::NULL;
use crate::support::lake::stored_time;
use crate::support::{Scene, Table, folder, on_each_target};

#[test]
fn root_is_joined_to_its_live_descendants() {
    on_each_target(|s| {
        let party = fno("dirpartytable", &["name:string", "recversion:int64"]);
        let person = fno(
            "dirperson",
            &["name:string", "recversion:int64", "code:string:5"],
        );
        let team = fno("omteam", &["code:string:9", "members:int64"]);
        let robot = fno("myrobot", &["members:string"]);
        configure(
            s,
            "[table.DirPartyTable]\nderived = ['MyRobot']",
            "axdb",
            "tables = ['dirparty*']",
        );
        let parties = [1, 2, 3].map(|n| put(&party, n, 1, &["root", "1"]));
        export(
            s,
            1,
            &[
                (&party, &parties),
                (&person, &[put(&person, 1, 5, &["repeated", "9", "p"])]),
                (&team, &[put(&team, 2, 1, &["t", "4"])]),
                (&robot, &[put(&robot, 3, 1, &["none"])]),
            ],
        );
        s.sync();
        let columns = "_sysrowid name recversion code members myrobot_members lsn";
        assert_eq!(
            shown(s, "dirpartytable", columns),
            [
                format!("1|root|1|p|{NULL}||5"),
                "2|root|1|t|4||1".into(),
                format!("3|root|1||{NULL}|none|1")
            ]
        );
        let modified = shown(
            s,
            "dirpartytable WHERE recid = 1",
            "datalakemodified_datetime",
        );
        assert_eq!(modified, [stored_time(5)]);
        assert!(!has_view(s, "dirperson"));

        export(
            s,
            2,
            &[
                (&party, &[remove(&party, 2, 9)]),
                (&person, &[remove(&person, 1, 9)]),
                (&team, &[]),
                (&robot, &[]),
            ],
        );
        s.sync();
        assert_eq!(shown(s, "dirpartytable", "recid code"), ["1|", "3|"]);
    });
}

#[test]
fn columns_have_the_names_and_the_blanks_of_axdb() {
    on_each_target(|s| {
        let columns = [
            "FnO_Id:string",
            "level:int64",
            "comment_:string",
            "code1_:string",
            "code2_:string",
            "isdeleted:int64",
            "due:dateTime",
            "amount:decimal:2",
        ];
        let t = fno("t", &columns);
        configure(s, "", "axdb", "");
        let full = ["own", "3", "c", "a", "b", "1", "2026-02-01T00:00:00", "1.5"];
        export(s, 1, &[(&t, &[put(&t, 1, 1, &full), put(&t, 2, 1, &[])])]);
        s.sync();
        assert_eq!(
            shown(
                s,
                "t",
                "id level level_ comment comment_ code code2_ isdeleted amount"
            ),
            [
                "own|3|3|c|c|a|b|1|1.5".into(),
                format!("|{NULL}|{NULL}|||||{NULL}|{NULL}")
            ]
        );
        let (no_date, yesterday) = match s.is_sql_server() {
            true => ("due = '1900-01-01'", "due - 1 = '20260131'"),
            false => (
                "date(due) = '1900-01-01'",
                "date(due, '-1 day') = '2026-01-31'",
            ),
        };
        assert_eq!(shown(s, &format!("t WHERE {no_date}"), "recid"), ["2"]);
        assert_eq!(shown(s, &format!("t WHERE {yesterday}"), "recid"), ["1"]);
    });
}

#[test]
fn entity_loses_its_prefix_and_gets_the_numbers_of_fno_by_name() {
    on_each_target(|s| {
        let own = [
            "mserp_status:int64",
            "mserp_count:int64",
            "mserp_createdon:string",
            "createdon:dateTime",
            "mserp_id:string",
        ];
        let entity = Table::new("mserp_orderentity", &own);
        let enums = fno(
            "srsanalysisenums",
            &[
                "enumname:string",
                "enumitemname:string",
                "enumitemvalue:int64",
            ],
        );
        let members = [(0, "None"), (1, "Invoiced"), (2, "Canceled")];
        let label = |(n, member): (u64, &str), language| {
            format!(
                "mserp_status,20000000{n},False,{language},\"x\",mserp_salesstatus,mserp_orderentity,{member}\r\n"
            )
        };
        let labels = members.map(|member| label(member, 1033) + &label(member, 1031));
        s.lake.write(
            &format!(
                "{}/OptionsetMetadata/GlobalOptionsetMetadata.csv",
                folder(1)
            ),
            labels.concat(),
        );
        let orders = members.map(|(n, member)| {
            entity.upsert(
                n,
                1,
                &[&format!("20000000{n}"), "200000001", "c", "", member],
            )
        });
        let numbers = [
            put(&enums, 1, 1, &["SalesStatus", "None", "0"]),
            put(&enums, 2, 1, &["SalesStatus", "Invoiced", "3"]),
            put(&enums, 3, 1, &["SalesStatus", "Invoiced", "3"]),
            put(&enums, 4, 1, &["PurchStatus", "Canceled", "9"]),
        ];
        export(s, 1, &[(&entity, &orders), (&enums, &numbers)]);

        configure(s, "tables = ['mserp_*']", "axdb", "");
        s.run("sync", 1)
            .says(&["orderentity", "Add `srsanalysisenums` to the export"]);
        assert!(!has_view(s, "orderentity"));
        configure(s, "", "axdb", "");
        s.sync_with_consent()
            .says(&["`status` is NULL for salesstatus::canceled"]);
        assert_eq!(
            shown(s, "orderentity", "id status count fno_createdon"),
            [
                format!("Canceled|{NULL}|200000001|c"),
                "Invoiced|3|200000001|c".into(),
                "None|0|200000001|c".into()
            ]
        );
        export(
            s,
            2,
            &[
                (&entity, &[]),
                (
                    &enums,
                    &[put(&enums, 5, 2, &["SalesStatus", "Canceled", "4"])],
                ),
            ],
        );
        s.sync();
        assert_eq!(shown(s, "orderentity", "status"), ["0", "3", "4"]);
    });
}

#[test]
fn family_with_too_many_columns_gets_a_message_and_stops_nothing() {
    on_each_target(|s| {
        let count = if s.is_sql_server() { 520 } else { 1010 };
        let wide = |name: &str| {
            let columns: Vec<_> = (0..count).map(|n| format!("{name}{n}:boolean")).collect();
            fno(
                name,
                &columns.iter().map(String::as_str).collect::<Vec<_>>(),
            )
        };
        configure(
            s,
            "staging = 'tempdb'\n[table.a]\nderived = ['b']",
            "axdb",
            "",
        );
        export(s, 1, &[(&wide("a"), &[]), (&wide("b"), &[])]);
        let why = format!("it would have {} columns", 2 * count + 4);
        s.run("sync", 1).says(&[&why, "[too_wide]"]);
        assert!(s.has_table("a") && has_view(s, "b") && !has_view(s, "a"));
    });
}

/// The plan of a query, in the database's own words.
fn plan_of(s: &Scene, sql: &str) -> String {
    if !s.is_sql_server() {
        return lines(&query(s, &format!("EXPLAIN QUERY PLAN {sql}")), "detail").join("\n");
    }
    let is_babelfish = s.query("SELECT @@VERSION AS v")[0]["v"].contains("Babelfish");
    let option = if is_babelfish {
        "BABELFISH_SHOWPLAN_ALL"
    } else {
        "SHOWPLAN_TEXT"
    };
    s.query(&format!("SET {option} ON"));
    let rows = query(s, sql);
    s.query(&format!("SET {option} OFF"));
    let cells: Vec<_> = rows.into_iter().flat_map(|row| row.into_values()).collect();
    cells.join("\n")
}

#[test]
fn filter_and_join_on_recid_use_the_index() {
    on_each_target(|s| {
        let (party, person) = (
            fno("dirpartytable", &["name:string"]),
            fno("dirperson", &["initials:string"]),
        );
        let customer = fno("custtable", &["party:int64"]);
        let many = |t: &Table| -> Vec<_> {
            (1..=3000)
                .map(|n| t.upsert(n, 1, &[&n.to_string(), "7"]))
                .collect()
        };
        let rows = [many(&party), many(&person), many(&customer)];
        export(
            s,
            1,
            &[
                (&party, &rows[0]),
                (&person, &rows[1]),
                (&customer, &rows[2]),
            ],
        );
        for style in ["axdb", "synapse-link"] {
            // Joined tables get their index by themselves.
            let indexed = if style == "axdb" { "custtable" } else { "'*'" };
            configure(
                s,
                &format!("[table.{indexed}]\nindexes = [['recid']]"),
                style,
                "",
            );
            s.sync();
            let queries = [
                "SELECT * FROM {v}dirpartytable WHERE recid = 7",
                "SELECT p.* FROM {v}custtable AS c JOIN {v}dirpartytable AS p ON p.recid = c.party WHERE c.recid = 7",
            ];
            let count = if style == "axdb" { 2 } else { 1 };
            for sql in &queries[..count] {
                let plan = plan_of(s, sql);
                let scans = [
                    "SCAN t",
                    "AUTOMATIC",
                    "Seq Scan on dir",
                    "Seq Scan on cust",
                    "Index Scan(",
                    "Table Scan(",
                ];
                assert!(plan.contains("_rep_ix_"), "{plan}");
                assert!(!scans.iter().any(|scan| plan.contains(scan)), "{plan}");
            }
        }
    });
}
