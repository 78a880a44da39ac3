//! What the target knows of a profile's schema, read in two round trips.

use std::collections::BTreeMap;

use super::groups::StoredGroups;
use super::metadata::Metadata;
use super::profiles::Profiles;
use super::state_row;
use crate::destination::catalogue::{Catalogue, add_to_catalogue, add_to_outline};
use crate::destination::migrate;
use crate::destination::session::Session;
use crate::destination::sql::Detail;
use crate::error::Result;
use crate::schema::TableName;
use crate::table::{StateVersion, TableState};

#[derive(Clone, Default)]
pub struct TargetSnapshot {
    /// None where there is no `_rep` yet.
    pub format: Option<i64>,
    /// Summaries: see `Columns::Digest`. A row that cannot be read is an error of that table only.
    pub states: BTreeMap<TableName, Result<TableState>>,
    pub profiles: Profiles,
    pub metadata: Metadata,
    /// The schema's objects and their indexes, without columns.
    pub catalogue: Catalogue,
    /// Changes whenever a view in the views' schemas is made, altered or dropped.
    pub view_outline: u64,
    pub groups: StoredGroups,
}

impl TargetSnapshot {
    pub fn is_installed(&self) -> bool {
        self.format.is_some()
    }

    /// A state that cannot be read may be of an older format.
    pub fn needs_install(&self) -> bool {
        let is_unreadable = self.states.values().any(Result::is_err);
        self.format < Some(migrate::FORMAT) || self.states.is_empty() || is_unreadable
    }

    pub fn state(&self, table: &TableName) -> Option<&TableState> {
        self.states.get(table)?.as_ref().ok()
    }

    pub fn readable_states(&self) -> impl Iterator<Item = &TableState> {
        self.states.values().flatten()
    }

    pub fn version(&self, table: &TableName) -> StateVersion {
        self.state(table)
            .map(TableState::version)
            .unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub enum SnapshotPart {
    States,
    Metadata,
    Catalogue,
    GroupTables,
    GroupRuns,
    Views,
}

impl Session {
    pub fn snapshot(&self) -> Result<TargetSnapshot> {
        match self.format()? {
            None => Ok(TargetSnapshot::default()),
            Some(older) if older < migrate::FORMAT => self.snapshot_before_migration(older),
            Some(format) => self.read_snapshot(format, |_| true),
        }
    }

    pub fn read_snapshot(
        &self,
        format: i64,
        is_wanted: impl Fn(&SnapshotPart) -> bool,
    ) -> Result<TargetSnapshot> {
        use SnapshotPart as Part;
        let (dialect, schema) = (self.dialect, &self.schema);
        let mut parts = vec![
            (Part::States, dialect.states(schema, None)),
            (Part::Metadata, dialect.marks(schema)),
            (
                Part::Catalogue,
                dialect.catalogue(self.connection.product()?, schema, None, Detail::Indexes),
            ),
            (Part::GroupTables, dialect.group_tables(schema)),
            (Part::GroupRuns, dialect.latest_group_runs(schema)),
        ];
        if !self.view_schemas.is_empty() {
            parts.push((Part::Views, dialect.view_outline(&self.view_schemas)));
        }
        parts.retain(|(part, _)| is_wanted(part));
        let (parts, queries): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let mut found = TargetSnapshot {
            format: Some(format),
            ..Default::default()
        };
        self.connection.read(&queries, &mut |query, row| {
            match parts[query] {
                Part::States => found.states.extend([state_row::read(row)]),
                Part::Metadata => {
                    let (name, content) = (row[0].to_string(), row[1].to_string());
                    found.profiles.add(format, &name, &content);
                    found.metadata.0.insert(name, content);
                }
                Part::Catalogue => add_to_catalogue(&mut found.catalogue, Detail::Indexes, row),
                Part::GroupTables => found.groups.add_table(row),
                Part::GroupRuns => found.groups.add_run(row),
                Part::Views => add_to_outline(&mut found.view_outline, row),
            }
            Ok(())
        })?;
        Ok(found)
    }
}
