//! Every setting, once: for the file, the environment, the flags and `--help`.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// At the top level only.
    Profile,
    /// In a `[table.x]` section only.
    Table,
    /// At the top level as the default for every table, and in a section.
    Both,
}

pub struct Key {
    pub name: &'static str,
    pub scope: Scope,
    /// What `--help` calls the value. `BOOL` may be left out on the command line.
    pub value: &'static str,
    pub help: &'static str,
}

const fn key(name: &'static str, scope: Scope, value: &'static str, help: &'static str) -> Key {
    Key {
        name,
        scope,
        value,
        help,
    }
}

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("source", Scope::Profile, "SOURCE", "A folder, container URL, storage connection string, lakehouse URL or Dataverse URL"),
    key("container", Scope::Profile, "NAME", "The container, when the source is a connection string"),
    key("target", Scope::Profile, "TARGET", "sqlite:PATH or a SQL Server connection string [default: sqlite:tidemark.db]"),
    key("schema", Scope::Profile, "NAME", "The target schema [default: dbo]"),
    key("tables", Scope::Profile, "LIST", "The tables to keep; * matches any text [default: all of an export]"),
    key("exclude_tables", Scope::Profile, "LIST", "The tables to leave out, even if `tables` has them; * matches any text"),
    key("shared_tables", Scope::Profile, "LIST", "Under `companies`, the tables to copy though no row names a company"),
    key("identity", Scope::Profile, "KIND", "auto, managed, service-principal, workload, azure-cli or vm [default: auto]"),
    key("time_budget", Scope::Profile, "SECONDS", "Stop at a clean point after this long, and at least one batch"),
    key("parallel", Scope::Profile, "N", "How many tables run at once [default: 4]"),
    key("batch_rows", Scope::Profile, "N", "The most changes in one transaction [default: 20000]"),
    key("fan_out", Scope::Profile, "BOOL", "In the Functions host, queue one message per table with work"),
    key("retention_days", Scope::Profile, "DAYS", "How long the run log and the text of quarantined rows are kept [default: 90]"),
    key("quarantine_limit", Scope::Profile, "N", "A table stops rather than quarantine more rows [default: 1000]"),
    key("after_sync", Scope::Profile, "SQL", "A statement to run when all tables are up to date and any has changed"),
    key("companies", Scope::Both, "LIST", "Copy only the rows of these F&O companies, and the shared ones [default: all]"),
    key("delete_mode", Scope::Both, "MODE", "soft or hard [default: soft]"),
    key("empty_text", Scope::Both, "AS", "null or empty [default: null]"),
    key("misaligned_rows", Scope::Both, "ACTION", "stop or quarantine [default: stop]"),
    key("staging", Scope::Both, "WHERE", "table or tempdb [default: table]"),
    key("strategy", Scope::Both, "NAME", "incremental, watermark or truncate-and-load [default: by the source]"),
    key("every", Scope::Both, "DURATION", "How often truncate-and-load runs, such as 8h [default: each run]"),
    key("watermark", Scope::Both, "COLUMN", "The watermark column of Delta tables [default: SinkModifiedOn]"),
    key("overlap", Scope::Both, "DURATION", "How far below the watermark values are compared [default: 1h]"),
    key("history", Scope::Both, "BOOL", "Keep every version in <table>_history"),
    key("labels", Scope::Both, "BOOL", "Add the view <table>_labeled"),
    key("language", Scope::Both, "LCID", "The language of that view's labels, or several in order of preference [default: 1033]"),
    key("on_reexport", Scope::Both, "ACTION", "reload or attention [default: reload for F&O's kernel tables only]"),
    key("max_lag", Scope::Both, "DURATION", "A table needs attention when it is complete only up to longer ago than this"),
    key("columns", Scope::Table, "LIST", "The columns to copy"),
    key("exclude_columns", Scope::Table, "LIST", "The columns to leave out"),
    key("derived", Scope::Table, "LIST", "The tables that inherit from this one, for views of the style axdb"),
    key("types", Scope::Table, "TABLE", "Column types that take the place of the source's"),
    key("where", Scope::Table, "CONDITION", "Copy only the rows that meet this SQL condition"),
    key("company_column", Scope::Table, "COLUMN", "The column that names a row's company, or parent.column"),
    key("indexes", Scope::Table, "LISTS", "The columns of each index to keep on the table"),
];

/// These say how one process runs, so no other process takes them from the target.
pub const OF_THE_PROCESS: [&str; 5] = [
    "identity",
    "time_budget",
    "parallel",
    "batch_rows",
    "fan_out",
];

/// These decide what may be copied, so a flag that sets one binds later commands too.
pub const OF_THE_CHOICE: [&str; 4] = ["tables", "exclude_tables", "shared_tables", "companies"];
