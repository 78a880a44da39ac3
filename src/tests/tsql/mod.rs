//! Every kind of T-SQL statement: a snapshot to review, and a check by SQL Server's own grammar.

mod products;

use std::collections::BTreeSet;
use std::io::Write as _;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::support::outside::needs;
use crate::batch::{
    Change, Content, Cursor, Ending, HistoryWrites, Op, ParentRow, QuarantineWrites, Rank,
    ReadStatus, RowWrite, Scanned, Tombstone, TombstoneWrite, Version, VersionWrite,
};
use crate::destination::sql::request;
use crate::destination::store::feed;
use crate::destination::{
    Catalogue, Command, Connection, Detail, Dialect, EachRow, Existing, ExistingColumn, Feed,
    Found, GroupRun, IfGone, KeySet, LabelVersions, Labels, Lacking, Lookup, MetadataKey,
    OldColumn, Product, Redefinition, ScanWrite, Session, Statement, Store, UserStatement, Wanted,
    babelfish, catalogue, inserts, user_statement,
};
use crate::error::{Error, Result};
use crate::schema::{Column, Key, LabelTable, Limits, Structure, TableName, Time, Type, Value};
use crate::settings::{Staging, TableSettings};
use crate::table::{
    Action, Alteration, ColumnLayout, Columns, DigestsOf, Heartbeat, LabeledColumn, Object, Paging,
    Phase, Route, RunEntry, ShadowEnd, Stats, TableSlot, TableState, Write, WritePlan,
};

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots/tsql.sql");

/// Keeps the text of all that a session sends. Only a consumer's watermark is ever found.
struct Recorder(Arc<Mutex<Vec<String>>>);

impl Connection for Recorder {
    fn dialect(&self) -> Dialect {
        Dialect::SqlServer
    }

    fn read(&self, queries: &[Statement], each: EachRow<'_>) -> Result<()> {
        self.0
            .lock()
            .unwrap()
            .extend(queries.iter().map(|query| query.text.clone()));
        match queries {
            [query] if query.text.contains("FROM _rep.consumers") => {
                let read = Time::LATEST.into();
                each(0, &[Value::Null, Value::Null, read, Value::Null])
            }
            _ => Ok(()),
        }
    }

    fn run_user_statement(&self, user: &UserStatement<'_>, _: &[Statement]) -> Result<()> {
        self.0.lock().unwrap().push(user_statement(user).text);
        Ok(())
    }

    fn write(&self, commands: &[Command<'_>]) -> Result<()> {
        let text = |command: &Command<'_>| match command {
            Command::Run(statement) | Command::Fence(statement) => statement.text.clone(),
            Command::Define(text) | Command::Temporary(text) => text.clone(),
            Command::Load(load) => {
                let statements = inserts(
                    Product::Standard,
                    &load.table,
                    &load.columns,
                    load.rows(0..load.count),
                );
                let texts: Vec<_> = statements.into_iter().map(|it| it.text).collect();
                texts.join("\nGO\n")
            }
        };
        self.0.lock().unwrap().extend(commands.iter().map(text));
        Ok(())
    }
}

fn table() -> TableState {
    let columns = [
        ("orderid", Type::Guid),
        ("from", Type::text(20)),
        ("it's]", Type::text(3000)),
        ("memo", Type::LONG_TEXT),
        ("statecode", Type::Int),
        ("done", Type::Bool),
        ("lat", Type::Float),
        ("qty", Type::decimal(38, 10).unwrap()),
        ("due", Type::Time),
    ];
    let structure = Structure {
        key: "orderid".into(),
        columns: Column::list(&columns),
        fno: false,
        excluded: Default::default(),
        departed: Default::default(),
    };
    let settings = TableSettings {
        history: true,
        labels: true,
        fallback_languages: vec![1031],
        indexes: vec![vec!["from".into(), "qty".into()]],
        ..Default::default()
    };
    TableState {
        phase: Phase::Following(ReadStatus::End),
        columns: Columns::Whole(Arc::new(structure)),
        settings: Arc::new(settings),
        stats: Stats {
            published: Some(Time::NO_DATE),
            loaded: Some(Time::NO_DATE),
            ..Default::default()
        },
        ..TableState::new("dbo", &TableName::new("order"))
    }
}

/// Makes all objects of the table, and then widens a column that has the user's collation and mask.
fn alterations(state: &TableState) -> Vec<Alteration> {
    let choice = |column, table, name: &str| LabeledColumn {
        column,
        table,
        entity: "order".into(),
        option_set: name.into(),
    };
    let mut wider = (**state.made_structure().unwrap()).clone();
    wider.columns[1].kind = Type::text(100);
    let compare = |state: &TableState, catalogue: &Catalogue| {
        let choices = vec![choice(2, 3, "it's]"), choice(4, 0, "statecode")];
        let wanted = catalogue::WantedTable {
            settings: &state.settings,
            structure: &wider,
            choices,
            labels: "",
            limits: Limits::SQL_SERVER,
        };
        catalogue::compare(state, &wanted, catalogue, IfGone::Remake).unwrap()
    };
    let first = compare(state, &Catalogue::default());
    let existing = |column: Column| {
        let options = crate::table::ColumnOptions {
            collation: Some("Latin1_General_BIN2".to_owned()),
            mask: Some("partial(1, \"'x\", 0)".to_owned()),
        };
        ExistingColumn {
            name: column.name,
            kind: None,
            options,
        }
    };
    let mut columns: Vec<_> = ColumnLayout::Rows
        .columns(&wider)
        .into_iter()
        .map(existing)
        .collect();
    columns.retain(|column| column.name != "due");
    let found = Existing {
        columns,
        indexes: vec!["_rep_ix_0_0_d01234567".into()],
    };
    let catalogue = Catalogue(
        ["order", "order_labeled"]
            .map(|name| (TableName::new(name), found.clone()))
            .into(),
    );
    let second = compare(
        &TableState {
            objects: first.made,
            ..state.clone()
        },
        &catalogue,
    );
    [first.alterations, second.alterations].concat()
}

fn plan(state: &TableState) -> WritePlan {
    let (key, mut plan) = (Key::nil(), WritePlan::new(state, Time::NO_DATE));
    let tombstone = TombstoneWrite {
        replaces_one: true,
        ends_repair: false,
        new: Tombstone {
            erased: true,
            ..Default::default()
        },
    };
    let write = |op| RowWrite {
        op: Some(op),
        tombstone: Some(Box::new(tombstone)),
        ..RowWrite::nothing(key)
    };
    let writes = [Op::Insert, Op::Rewrite, Op::Flag, Op::Resink, Op::Remove]
        .map(write)
        .into();
    let mut versions = Vec::new();
    for number in [None, Some(1)] {
        let version = Version {
            rank: Rank {
                version: number,
                ..Default::default()
            },
            valid_to: None,
        };
        versions.extend(
            [Op::Insert, Op::Rewrite, Op::Resink, Op::Remove].map(|op| VersionWrite {
                op,
                key,
                version,
                before: None,
                row: None,
            }),
        );
    }
    plan.writes = vec![
        Write::Rows {
            place: TableSlot::Main,
            route: Route::Staged,
            writes,
        },
        Write::History(
            Route::Staged,
            HistoryWrites {
                versions,
                cleared: vec![key],
                endings: vec![(key, Ending::Abandoned { version: None })],
                ..Default::default()
            },
        ),
        Write::ClearDigests(DigestsOf::Rows),
        Write::Audit(Action::Erase, String::new()),
        Write::ClearHistoryDeletes,
        Write::ShadowVersions(vec![Change {
            key,
            rank: Rank::default(),
            content: Content::Delete,
            settled: false,
        }]),
        Write::Companies(
            TableSlot::Main,
            vec![ParentRow {
                recid: 1,
                version: None,
                company: String::new(),
            }],
        ),
        Write::ClearCompanies,
        Write::Quarantine(
            TableSlot::Main,
            QuarantineWrites {
                cleared: vec![1],
                dropped: vec![2],
                added: Vec::new(),
            },
        ),
        Write::Erase {
            key,
            history: true,
            shadow: true,
        },
        Write::Forget,
    ];
    plan.after.note_missing_rows(plan.stamp);
    plan.drop_shadow(ShadowEnd::AppliedInPart);
    plan.after.checkpoint.cursor = Some(Cursor::default());
    plan.run = Some(RunEntry {
        started: plan.stamp,
        counts: plan.counts,
        lag: Duration::ZERO,
        is_first: false,
    });
    plan
}

fn exercise(session: &Session) -> Result<()> {
    let (state, key) = (table(), Key::nil());
    session.install()?;
    session.open(std::slice::from_ref(&state.name), Duration::ZERO)?;
    session.has_moved(&state)?;
    session.save(&[MetadataKey::new(String::new()).row(&())])?;
    session.count_unfinished_run(std::slice::from_ref(&state.name))?;
    session.retire(std::slice::from_ref(&state.name))?;
    session.save_heartbeats(
        &[Heartbeat {
            profile: None,
            table: state.name.clone(),
            revision: 0,
            from: None,
            moved: None,
            complete_through: None,
            max_lag: None,
            ends_run: true,
        }],
        Time::NO_DATE,
    )?;
    session.show_as_stopped(&state.name, &Error::settings("", ""))?;

    let mut defining = WritePlan::new(&state, Time::NO_DATE);
    defining.writes = alterations(&state).into_iter().map(Write::Alter).collect();
    let settings = Arc::new(TableSettings {
        staging: Staging::Tempdb,
        ..Default::default()
    });
    session.commit(&[
        defining,
        plan(&state),
        plan(&TableState {
            settings,
            ..state.clone()
        }),
    ])?;

    let store = Store::new(&state, TableSlot::Main)?;
    session.look_up_one(Lookup {
        quarantine: Some(vec![1]),
        history: vec![(key, Some((1, 2)))],
        ..Lookup::keys(&store, vec![key])
    })?;
    session.all_versions(&store, &[key], &mut Found::default())?;
    session.cells(&store, &[key], |_, _| {})?;
    session.page_of_keys(&store, KeySet::Rows, Paging::default(), 1)?;
    session.page_of_keys(&store, KeySet::Tombstones, Paging { after: Some(key) }, 1)?;
    session.page_of_keys(&store, KeySet::History, Paging { after: Some(key) }, 1)?;
    session.whole_rows(&store, KeySet::History, &[key], |_, _| {})?;
    session.count_live_rows(&store)?;
    let sets = [KeySet::RowDigests, KeySet::VersionDigests, KeySet::Scanned];
    session.page_of_any(&store, &sets, Paging { after: Some(key) }, 1)?;
    session.digests_of_stored(&store, KeySet::History, &[key], |_, _, _| {})?;
    session.recorded_digests(&store, &[key])?;
    session.fold_digests(&state)?;
    let dialect = session.dialect;
    session.run([
        dialect.logged_digests(state.id, Time::NO_DATE),
        dialect.hold_digest_log(state.id, Time::NO_DATE),
        dialect.delete_digest_logs(state.id, Time::NO_DATE),
    ])?;
    let (mut bookmark, _) = session.bookmark::<()>(state.id, "verify")?;
    for write in [ScanWrite::Add(&[Scanned::default()]), ScanWrite::Clear] {
        session.save_bookmark(&mut bookmark, &(), (&store, write))?;
    }
    session.delete_bookmark(&mut bookmark)?;
    session.scanned(&store, [key])?;
    session.spend_requests("", 1)?;
    session.entries(&state, TableSlot::Main)?;
    session.quarantined_among(store.owner, &[1])?;
    session.run([dialect.quarantine_texts(store.owner, &[1])])?;

    session.shadow_versions(
        &Store::new(&state, TableSlot::Shadow)?,
        &[key],
        |_| unreachable!(),
    )?;
    session.companies((&state, TableSlot::Main), [1])?;
    session.count_past_versions(&state)?;
    session.count_lacking(&state, Lacking::Absent)?;
    session.count_lacking(&state, Lacking::AbsentOrOlder)?;
    session.count_by_value(&state, "from", None)?;
    session.count_by_value(&state, "from", Some((&state, "statecode")))?;
    session.count_old_texts("", Duration::ZERO)?;

    let feed = Feed::open(session, &state, Some("reader"), Wanted::All)?;
    feed.read(|_, _| Ok(()))?;
    let upserts = Feed::open(session, &state, Some("reader"), Wanted::Upserts)?;
    feed::acknowledge(session, &state, "reader", upserts.token)?;

    let mut labels = Labels::new(&LabelTable::OPTIONS);
    labels.add(&[Value::Null; 7]);
    session.create_label_tables()?;
    session.replace_labels(
        &[labels],
        &MetadataKey::new(String::new()),
        &LabelVersions::default(),
    )?;
    session.choices(&state, state.made_structure()?)?;

    let tables = std::slice::from_ref(&state.name);
    session.set_hidden(&[(state.name.clone(), true)])?;
    session.set_groups(&[("sales", tables)])?;
    session.latest_group_run("sales")?;
    let user = UserStatement {
        text: "EXEC refresh @complete_through, @quarantined",
        complete_through: None,
        quarantined: session.count_quarantined(tables)?,
        timeout: None,
    };
    session.run_user_statement(&user, &[])?;
    let run = GroupRun {
        started: Time::NO_DATE,
        finished: Time::NO_DATE,
        error: None,
        covers: String::new(),
    };
    session.log_group_run("sales", &run, Duration::ZERO)?;

    session.recent_runs()?;
    session.quarantine_reasons()?;
    session.prune("", Duration::ZERO)?;
    session.check_permissions()?;
    session.check_options().map(drop)
}

fn on_old_tables(state: &TableState) -> Vec<Statement> {
    let (d, old) = (Dialect::SqlServer, Object::new("old", "a]b"));
    let cell = |type_name: &str| {
        d.old_cell(&OldColumn {
            name: "c".into(),
            type_name: type_name.into(),
            is_masked: false,
        })
    };
    let rows = d.old_rows(
        &old,
        "Id",
        &["int", "real", "money", "datetime", "datetimeoffset", "xml"].map(cell),
    );
    let versions = d.old_versions(&rows, &state.history());
    vec![
        d.old_columns(Product::Standard, &old),
        d.tables_of_other_loaders(Product::Standard),
        d.old_extent(&old, cell("datetime").as_deref()),
        d.with_flagged_rows(&rows)
            .starting_at(Some(Key::nil().into())),
        d.count_outranking_versions(&versions),
        versions.starting_at(None),
        d.old_tombstones(state.id).starting_at(None),
        d.erased_keys(state.id),
        d.logged_deletes(&old, "t").starting_at(None),
        d.processed_folders(&old),
        d.old_withheld(state.id, Some((&state.history(), "Id")))
            .starting_at(None),
        d.old_companies(state.id),
        d.forgotten_with_erasures("dbo"),
        d.copy_marker(&old, &old),
    ]
}

fn statements() -> Vec<String> {
    let (sent, d, state) = (
        Arc::<Mutex<Vec<String>>>::default(),
        Dialect::SqlServer,
        table(),
    );
    exercise(&Session::new(Box::new(Recorder(Arc::clone(&sent))), "dbo")).unwrap();
    let mut all = std::mem::take(&mut *sent.lock().unwrap());

    // What needs an answer from the server, a large batch, or the driver itself.
    all.extend(d.upgrade(Some(1), Redefinition::InPlace));
    all.extend(d.upgrade(Some(1), Redefinition::Anew));
    all.extend(d.upgrade(Some(2), Redefinition::InPlace));
    all.extend(on_old_tables(&state).into_iter().map(|it| it.text));
    let stage = d.temporary_stage();
    all.extend([
        d.create_temporary_stage(&ColumnLayout::Stage.columns(state.made_structure().unwrap())),
        d.drop_table(stage),
    ]);
    let outline = [
        d.states("dbo", None),
        d.older_states(1),
        d.older_states(2),
        d.older_states(3),
        Statement::new(babelfish::PROBE),
        d.heartbeats(Product::Babelfish, "dbo", &[], Time::NO_DATE),
        d.marks("dbo"),
        d.marks_of_all_schemas(""),
        d.group_tables("dbo"),
        d.catalogue(Product::Standard, "dbo", None, Detail::Indexes),
        d.catalogue(Product::Babelfish, "dbo", None, Detail::Indexes),
        d.catalogue(Product::Babelfish, "dbo", None, Detail::Columns),
        d.delete_marks("dbo", ""),
        d.schema_owner("dbo"),
        Statement::new(d.change_owner("ax", "dbo")),
    ];
    let others = [
        d.set_format(Some(1), 2),
        d.add_consumer(state.id, "", Time::NO_DATE),
        d.empty_stage(stage, 5000),
        request::lock("", 0),
        request::release(""),
    ];
    all.extend(
        outline
            .into_iter()
            .chain(others)
            .map(|statement| statement.text),
    );
    let mut joined = request::Request::default();
    joined.add_fence(d.save_state(&state, &plan(&state).after));
    joined.add_definition(Statement::new(""));
    all.extend([
        joined.as_transaction(),
        joined.params[0].value().to_string(),
    ]);
    all.extend([request::OPTIONS, request::ROLLBACK, request::CLOCK].map(String::from));

    let many = Vec::from_iter(
        (0..91).map(|n| Column::list(&[(&format!("c{n}"), Type::LONG_TEXT)]).remove(0)),
    );
    let quoted = inserts(
        Product::Babelfish,
        "[dbo].[wide]",
        &many,
        vec![vec![Value::Text("\""); 91]],
    );
    all.extend(quoted.into_iter().map(|statement| statement.text));

    all.extend(super::views::statements());

    let mut seen = BTreeSet::new();
    all.retain(|statement| seen.insert(statement.clone()));
    all
}

#[test]
fn statements_match_their_snapshot() {
    let text: String = statements()
        .iter()
        .map(|statement| format!("{statement}\nGO\n"))
        .collect();
    if std::env::var_os("TIDEMARK_TEST_UPDATE").is_some() {
        std::fs::write(SNAPSHOT, &text).unwrap();
    }
    assert!(
        std::fs::read_to_string(SNAPSHOT).unwrap() == text,
        "run with TIDEMARK_TEST_UPDATE=1, and review the difference"
    );
}

#[test]
#[ignore = "needs the T-SQL parser: run scripts/test"]
fn statements_pass_the_parser() {
    let parser = needs("TIDEMARK_TEST_TSQL_PARSER");
    let parses = |sql: &str| {
        let mut child = std::process::Command::new(&parser)
            .args(["--parser-version", "2022"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(sql.as_bytes())
            .unwrap();
        child.wait().unwrap().success()
    };
    assert!(!parses("UPDATE t SET"));
    for statement in statements() {
        assert!(parses(&statement), "{statement}");
    }
}
