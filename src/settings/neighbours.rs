//! Profiles that share a schema. Each table, group and source in it belongs to one of them.

use super::connection::destination::Destination;
use super::connection::location::Location;
use super::profile::Settings;
use super::rules::TableRules;
use super::selection::Selection;
use crate::error::{Error, Kind, Result};
use crate::schema::TableName;

#[derive(Clone, Debug)]
pub struct Neighbour {
    pub name: String,
    /// See `Location::identity`.
    pub source: Option<String>,
    tables: Selection,
    rules: TableRules,
    /// The schemas in which it makes views from files.
    pub schemas_of_files: Vec<TableName>,
}

impl Neighbour {
    pub fn names(&self, table: &TableName) -> bool {
        self.tables.named().any(|named| named == *table)
    }
}

impl Settings {
    /// Notes another profile, if it fills the same schema.
    pub fn meet(&mut self, other: &Self) -> Result<()> {
        let is_same_target = match (&self.target, &other.target) {
            (Destination::Sqlite(a), Destination::Sqlite(b)) => {
                std::path::absolute(a).ok() == std::path::absolute(b).ok()
            }
            (Destination::SqlServer(a), Destination::SqlServer(b)) => {
                let place = |it: &super::SqlServer| {
                    (
                        it.host.to_lowercase(),
                        it.port,
                        it.database.as_ref().map(|it| it.to_lowercase()),
                    )
                };
                place(a) == place(b)
            }
            _ => false,
        };
        if !is_same_target
            || self.schema.to_lowercase() != other.schema.to_lowercase()
            || self.profile() == other.profile()
        {
            return Ok(());
        }
        let name = other.profile().unwrap_or_default();
        let source = other.source.as_ref().map(Location::identity);
        if let Some(source) = source
            .as_ref()
            .filter(|_| source == self.source.as_ref().map(Location::identity))
        {
            return Err(Error::settings(
                format!("profile {name} reads {source} into the same schema"),
                "Join the two profiles, or give one another `source` or `schema`.",
            ));
        }
        if let Some(group) = self
            .groups
            .iter()
            .find(|own| other.groups.iter().any(|it| it.name == own.name))
        {
            let message = format!(
                "profile {name} has a group `{}` in the same schema too",
                group.name
            );
            return Err(Error::settings(message, "Rename one of them."));
        }
        let with_files = other
            .views
            .iter()
            .filter(|it| !it.files.is_empty() || it.is_left_alone);
        self.neighbours.push(Neighbour {
            name: name.to_owned(),
            source,
            tables: other.tables.clone(),
            rules: other.rules.clone(),
            schemas_of_files: with_files.map(|it| it.schema.clone()).collect(),
        });
        Ok(())
    }

    /// Whether this profile answers for the schema's tables from a source that no profile has. The first one does.
    pub fn takes_orphans(&self) -> bool {
        // Remembered settings may be used without those of the other profiles of their file.
        let knows_its_neighbours = self.neighbours.len() >= self.written.beside.len();
        knows_its_neighbours
            && !self.has_broken_neighbour
            && self
                .neighbours
                .iter()
                .all(|it| Some(&*it.name) > self.profile())
    }

    pub fn is_source_of_a_neighbour(&self, source: Option<&str>) -> bool {
        self.neighbours
            .iter()
            .any(|it| it.source.as_deref() == source)
    }

    /// The error that stops a table of this profile for which only another one has a restriction.
    pub fn misplaced_restriction(&self, table: &TableName) -> Option<Error> {
        let masked = |rules: &TableRules| {
            let own = rules
                .masks
                .iter()
                .filter(|it| it.table.as_deref() == Some(table.key()));
            Vec::from_iter(own.map(|it| it.column.clone()))
        };
        let has_section = |rules: &TableRules| {
            rules
                .sections
                .iter()
                .any(|it| it.name == table.key() && it.restricts())
        };
        let has_more = |other: &&Neighbour| {
            let own = masked(&self.rules);
            masked(&other.rules).iter().any(|it| !own.contains(it))
                || (has_section(&other.rules) && !has_section(&self.rules))
        };
        let (other, own) = (
            &self.neighbours.iter().find(has_more)?.name,
            self.profile()?,
        );
        Some(Kind::Name.error(
            format!("profile {other} has a mask or a filter for this table, which profile {own} would copy without it"),
            format!("Move it to [profile.{own}], or remove it."),
        ))
    }

    /// Why this profile must leave a selected table alone, if it must. `source` is where its stored rows come
    /// from. A table stays with the profile that has it, and a new one goes to none that another names.
    pub fn dispute(&self, table: &TableName, source: Option<&str>) -> Option<Error> {
        let has_claim = |other: &&Neighbour| match source {
            Some(_) => other.source.as_deref() == source && other.tables.selects(table),
            None => other.names(table),
        };
        let other = self.neighbours.iter().find(has_claim)?;
        Some(Error::settings(
            format!(
                "the profiles {} and {} both want the table `{table}` in the schema {}",
                self.profile()?,
                other.name,
                self.schema
            ),
            "Put it in `exclude_tables` of one of them, or give one another `schema`.",
        ))
    }
}
