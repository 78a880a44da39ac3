//! Creates `_rep` and the target schema, and brings `_rep` to this release's format.

use std::collections::BTreeMap;

use super::older_states::OlderState;
use crate::destination::connection::Command;
use crate::destination::session::Session;
use crate::destination::store::{SnapshotPart, TargetSnapshot};
use crate::error::{Interrupt, Kind, Result, Retry};
use crate::schema::TableName;
use crate::table::{Columns, TableState};

/// The format that this build writes.
pub const FORMAT: i64 = 3;

impl Session {
    /// The format of `_rep`, if it is there. Fails if a later release has changed it beyond this one.
    pub fn format(&self) -> Result<Option<i64>> {
        if let Some(query) = self.dialect.has_format()
            && self.number(query)?.is_none()
        {
            return Ok(None);
        }
        let rows = self.rows(self.dialect.format(), |row| (row[0].int(), row[1].int()))?;
        let Some(&(Some(version), Some(oldest_writer))) = rows.first() else {
            return Ok(None);
        };
        if oldest_writer > FORMAT {
            let message = format!(
                "`_rep` has format {version}, which needs a writer of format {oldest_writer}; \
                 this one has {FORMAT}"
            );
            return Err(Kind::Format.error(message, "Upgrade Tidemark."));
        }
        Ok(Some(version))
    }

    /// The DDL that `install` would run.
    pub fn missing_setup(&self) -> Result<Vec<String>> {
        let mut statements = self.missing_schemas()?;
        statements.extend(
            self.dialect
                .upgrade(self.format()?, self.dialect.usual_redefinition()),
        );
        Ok(statements)
    }

    fn missing_schemas(&self) -> Result<Vec<String>> {
        let mut statements = Vec::new();
        for schema in ["_rep", &self.schema] {
            if !self.has_schema(schema)? {
                statements.push(self.dialect.create_schema(schema));
            }
        }
        Ok(statements)
    }

    pub fn has_schema(&self, schema: &str) -> Result<bool> {
        match self.dialect.schema_id(schema) {
            Some(query) => Ok(self.number(query)?.is_some()),
            None => Ok(true),
        }
    }

    /// Does nothing where `_rep` and the schema are as this release needs them.
    pub fn install(&self) -> Result<()> {
        self.exclusively(|| {
            let (schemas, format) = (self.missing_schemas()?, self.format()?);
            let mut saves = Vec::new();
            if let Some(format) = format {
                // A state that cannot be read stays as it is, and stops its own table only.
                let states = self.older_states(format)?.into_iter();
                for OlderState { stored, migrated } in states.flat_map(|(.., state)| state) {
                    saves.push((
                        self.dialect.save_state(&stored, &migrated),
                        self.dialect.save_gaps(&migrated),
                    ));
                }
            }
            if schemas.is_empty() && format >= Some(FORMAT) && saves.is_empty() {
                return Ok(());
            }
            self.check_server()?;
            let mut of_older_format = Vec::new();
            if format.is_some_and(|it| it < FORMAT) {
                of_older_format = self.saves_of_older_profiles()?;
                of_older_format.push(self.dialect.trust_held_tokens());
            }

            let outcome = self.redefining(|how| {
                let ddl = schemas
                    .iter()
                    .cloned()
                    .chain(self.dialect.upgrade(format, how));
                let mut commands: Vec<_> = ddl.map(Command::Define).collect();
                for (state, gaps) in saves.iter().cloned() {
                    commands.push(Command::Fence(state));
                    commands.extend(gaps.into_iter().map(Command::Run));
                }
                commands.extend(of_older_format.iter().cloned().map(Command::Run));

                commands.push(Command::Run(self.dialect.set_format(format, FORMAT)));
                self.connection.write(&commands)
            });
            match outcome {
                // A run of the older release has committed meanwhile.
                Err(error) if error.is(Interrupt::Conflict) => Err(error.retried(Retry::SOON)),
                // SQLite has no lock, so another run may have been quicker.
                Err(error) if error.kind == Kind::Database && self.format()? != format => {
                    self.install()
                }
                outcome => outcome,
            }
        })
    }

    /// What an older format holds of the schema's tables, as the migration would leave it.
    pub fn states_before_migration(
        &self,
        format: i64,
    ) -> Result<BTreeMap<TableName, Result<TableState>>> {
        let states = self.older_states(format)?.into_iter();
        let own = states.filter(|(schema, ..)| *schema == self.schema.to_lowercase());
        Ok(own
            .map(|(_, name, state)| (name, state.map(|it| it.migrated)))
            .collect())
    }

    /// The same for all that a snapshot has.
    pub fn snapshot_before_migration(&self, format: i64) -> Result<TargetSnapshot> {
        let mut states = self.states_before_migration(format)?;
        for state in states.values_mut().flatten() {
            state.columns = state
                .structure_digest()
                .map_or(Columns::None, Columns::Digest);
        }
        let is_there = |part: &SnapshotPart| match part {
            SnapshotPart::States => false,
            SnapshotPart::GroupTables | SnapshotPart::GroupRuns => format >= 2,
            _ => true,
        };
        Ok(TargetSnapshot {
            states,
            ..self.read_snapshot(format, is_there)?
        })
    }
}
