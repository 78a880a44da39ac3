//! Works out the alterations that lead from the catalogue to what a table wants.

use std::sync::Arc;

use super::existing::{Catalogue, Existing, ExistingColumn};
use super::indexes::{self, Declared};
use crate::error::{Cause, Error, Kind, Result};
use crate::schema::{Column, Limits, OPERATIONAL, Structure, Type};
use crate::settings::TableSettings;
use crate::table::{
    Alteration, ColumnLayout, ColumnOptions, LabeledColumn, LabeledView, ManagedObjects, Object,
    ObjectKind, TableSlot, TableState, check_name, not_ours,
};

const DEFAULT_LANGUAGE: i64 = 1033;

/// What a table is to be.
pub struct WantedTable<'a> {
    pub settings: &'a TableSettings,
    pub structure: &'a Structure,
    /// The columns that have labels, and the digest of the labels in which they were found.
    pub choices: Vec<LabeledColumn>,
    pub labels: &'a str,
    pub limits: Limits,
}

/// What becomes of a target table or column that someone has dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfGone {
    /// It is an error, since an empty new object would pass for right.
    Refuse,
    /// A full read follows and fills it.
    Remake,
}

#[derive(Debug, Default)]
pub struct CatalogueDiff {
    pub alterations: Vec<Alteration>,
    pub made: ManagedObjects,
    pub new_table: bool,
    pub new_history: bool,
    /// The history table, or a column of it, is gone with its values.
    pub lost_history: bool,
    /// What Tidemark made and someone has dropped, for people.
    pub drift: Vec<String>,
    /// The declared indexes that the target cannot make. The table goes on without them.
    pub refused_indexes: Vec<Error>,
}

pub fn compare(
    state: &TableState,
    wanted: &WantedTable<'_>,
    catalogue: &Catalogue,
    if_gone: IfGone,
) -> Result<CatalogueDiff> {
    wanted.limits.check(&state.name, wanted.structure)?;
    for column in &wanted.structure.columns {
        check_name("column", &column.name, "Add it to `exclude_columns`.")?;
    }
    let mut comparer = Comparer {
        state,
        wanted,
        catalogue,
        is_restructured: state.structure().map(Arc::as_ref) != Some(wanted.structure),
        found: CatalogueDiff::default(),
    };
    comparer.table(if_gone)?;
    comparer.history()?;
    comparer.stage()?;
    comparer.labeled_view()?;
    Ok(comparer.found)
}

/// Fails if the target table, or a column that Tidemark made in it, is gone.
pub fn check_whole(state: &TableState, catalogue: &Catalogue) -> Result<()> {
    let Some(structure) = state.structure() else {
        return Ok(());
    };
    let existing = catalogue.get(&state.table(TableSlot::Main));
    let what = match existing {
        None => "the target table".to_owned(),
        Some(existing) => match lost_column(existing, ColumnLayout::Rows, structure) {
            Some(name) => format!("the column `{name}`"),
            None => return Ok(()),
        },
    };
    let remedy = format!(
        "Run `tidemark reload {}` to make and fill it again.",
        state.name
    );
    let error = Kind::Schema.error(format!("{what} is gone"), remedy);
    let lacks_own = |it: &Existing| {
        OPERATIONAL
            .iter()
            .any(|(name, _)| it.column(name).is_none())
    };
    if existing.is_some_and(lacks_own) {
        return Err(error.caused_by(Cause::OwnColumnGone));
    }
    Err(error)
}

fn lost_column(existing: &Existing, role: ColumnLayout, structure: &Structure) -> Option<String> {
    let mut names = role
        .columns(structure)
        .into_iter()
        .map(|column| column.name);
    names.find(|name| existing.column(name).is_none())
}

/// Drops what Tidemark made beside a table and its history, or with `all` those too.
pub fn drop_made(state: &TableState, catalogue: &Catalogue, all: bool) -> Vec<Alteration> {
    let mut alterations = Vec::new();
    for part in ObjectKind::ALL.into_iter().rev() {
        let object = part.object(state);
        let existing = catalogue.get(&object);
        let is_ours = existing.is_some_and(|found| found.column(part.telling_column()).is_some());
        match part {
            _ if !is_ours || !part.was_made(state) => {}
            ObjectKind::LabeledView => alterations.push(Alteration::DropView(object)),
            ObjectKind::Table | ObjectKind::History if !all => {}
            _ => alterations.push(Alteration::DropTable(object)),
        }
    }
    alterations
}

struct Comparer<'a> {
    state: &'a TableState,
    wanted: &'a WantedTable<'a>,
    catalogue: &'a Catalogue,
    is_restructured: bool,
    found: CatalogueDiff,
}

impl<'a> Comparer<'a> {
    /// The object as it is, if the table wants or has one. Someone else's is an error.
    fn existing(&mut self, part: ObjectKind) -> Result<Option<&'a Existing>> {
        let is_wanted = part.is_wanted(self.wanted.settings);
        let was_made = part.was_made(self.state);
        if !is_wanted && !was_made {
            return Ok(None);
        }
        let object = part.object(self.state);
        let remedy = "Leave the table out, or turn off what needs this name: history, labels or \
                      staging in a table.";
        check_name("table", &object.name, remedy)?;
        match self.catalogue.get(&object) {
            Some(found) if was_made && found.column(part.telling_column()).is_some() => {
                Ok(Some(found))
            }
            Some(_) => Err(not_ours(&object)),
            None => {
                if is_wanted && was_made {
                    self.found.drift.push(format!("`{}` is gone", object.name));
                }
                Ok(None)
            }
        }
    }

    fn alter(&mut self, alteration: Alteration) {
        self.found.alterations.push(alteration);
    }

    fn table(&mut self, if_gone: IfGone) -> Result<()> {
        let existing = self.existing(ObjectKind::Table)?;
        if if_gone == IfGone::Refuse {
            check_whole(self.state, self.catalogue)?;
        }
        self.found.new_table = existing.is_none();
        self.fit(ObjectKind::Table, ColumnLayout::Rows, existing)?;
        self.declared_indexes(existing);
        if let Some(read) = self.state.full_read() {
            self.fit_shadow(&self.state.table(TableSlot::Shadow), ColumnLayout::Rows)?;
            if read.has_versions {
                self.fit_shadow(&self.state.shadow_versions(), ColumnLayout::Stage)?;
            }
        }
        Ok(())
    }

    /// Only Tidemark touches a shadow table, so it has the stored structure.
    fn fit_shadow(&mut self, table: &Object, role: ColumnLayout) -> Result<()> {
        let columns = role.columns(self.state.made_structure()?).into_iter();
        let columns = columns.map(|column| ExistingColumn {
            name: column.name,
            kind: None,
            options: ColumnOptions::default(),
        });
        let shadow = Existing {
            columns: columns.collect(),
            indexes: Vec::new(),
        };
        self.fit_columns(table, role, &shadow)
    }

    fn declared_indexes(&mut self, existing: Option<&Existing>) {
        let WantedTable {
            settings,
            structure,
            limits,
            ..
        } = *self.wanted;
        let (mut wanted, refused) = indexes::declared(&settings.indexes, structure, limits);
        self.found.refused_indexes = refused;
        let Some(existing) = existing else { return };
        if self.state.is_loaded() {
            self.found
                .made
                .declared_indexes
                .clone_from(&settings.indexes);
        } else {
            wanted.clear();
        }
        let (table, mut kept) = (self.state.table(TableSlot::Main), Vec::new());
        for (name, tag) in existing.declared_indexes() {
            let index = wanted.iter().find(|index| index.tag == tag);
            if index.is_some_and(|index| !self.is_in_the_way(index)) {
                kept.push(tag);
            } else {
                let (table, name) = (table.clone(), name.to_owned());
                self.found
                    .alterations
                    .insert(0, Alteration::DropIndex { table, name });
            }
        }
        for Declared { tag, columns } in wanted {
            if !kept.contains(&&*tag) {
                let columns: Vec<_> = columns.into_iter().map(|column| column.name).collect();
                if self.state.objects.index_tags.contains(&tag) && !existing.has_index(&tag) {
                    self.note_lost_index(&table, &columns);
                }
                self.alter(Alteration::CreateIndex {
                    table: table.clone(),
                    name: self.index_name(&tag),
                    columns,
                    clustered: false,
                });
            }
            self.found.made.index_tags.push(tag);
        }
    }

    /// Under an index, a database can lengthen a text and make no other change of type.
    fn is_in_the_way(&self, index: &Declared) -> bool {
        self.found
            .alterations
            .iter()
            .any(|alteration| match alteration {
                Alteration::AlterColumn { from, to, .. } if index.columns.contains(to) => {
                    !matches!((from, to.kind), (Type::Text(_), Type::Text(Some(_))))
                }
                _ => false,
            })
    }

    fn note_lost_index(&mut self, table: &Object, columns: &[String]) {
        let (table, columns) = (&table.name, columns.join("`, `"));
        let drift = format!("the index of `{table}` on `{columns}` is gone");
        self.found.drift.push(drift);
    }

    /// With the revision in it, the name is free even if the user has kept an earlier table.
    fn index_name(&self, purpose: &str) -> String {
        format!("{}_{}_{purpose}", self.state.id, self.state.revision)
    }

    /// A history table outlives the setting, and keeps following the table's columns.
    fn history(&mut self) -> Result<()> {
        let existing = self.existing(ObjectKind::History)?;
        let is_wanted = self.wanted.settings.history;
        if existing.is_none() && !is_wanted {
            return Ok(());
        }
        self.found.made.history = true;
        self.found.new_history = existing.is_none();
        self.found.lost_history = existing.is_none() && self.state.objects.history;
        if let (Some(existing), Some(stored), true) = (existing, &self.state.structure(), is_wanted)
            && let Some(name) = lost_column(existing, ColumnLayout::History, stored)
        {
            self.found.lost_history = true;
            let history = self.state.history().name;
            self.found
                .drift
                .push(format!("the column `{name}` of `{history}` is gone"));
        }
        self.fit(ObjectKind::History, ColumnLayout::History, existing)
    }

    /// A staging table is empty, so it is made anew instead of being altered.
    fn stage(&mut self) -> Result<()> {
        let existing = self.existing(ObjectKind::Stage)?;
        let is_wanted = ObjectKind::Stage.is_wanted(self.wanted.settings);
        let (table, structure) = (self.state.stage(), self.wanted.structure);
        self.found.made.stage = is_wanted;
        if let Some(existing) = existing {
            let fits = !self.is_restructured
                && lost_column(existing, ColumnLayout::Stage, structure).is_none();
            if fits && is_wanted {
                return Ok(());
            }
            self.alter(Alteration::DropTable(table.clone()));
        }
        if is_wanted {
            let columns = ColumnLayout::Stage.columns(structure);
            self.alter(Alteration::CreateTable {
                table,
                columns,
                key: Vec::new(),
            });
        }
        Ok(())
    }

    fn labeled_view(&mut self) -> Result<()> {
        let exists = self.existing(ObjectKind::LabeledView)?.is_some();
        let WantedTable {
            settings,
            structure,
            ref choices,
            labels,
            limits,
        } = *self.wanted;
        let name = self.state.labeled_view();
        if !settings.labels {
            if exists {
                self.found.alterations.insert(0, Alteration::DropView(name));
            }
            return Ok(());
        }
        if ColumnLayout::Rows.columns(structure).len() + choices.len() > limits.columns {
            let message = "the labeled view would have too many columns";
            return Err(Kind::TooWide.error(message, "Exclude columns, or set `labels = false`."));
        }
        let first = settings.language.unwrap_or(DEFAULT_LANGUAGE);
        let languages = [&[first], &settings.fallback_languages[..]].concat();
        let made = &mut self.found.made;
        made.view = Some((first, choices.clone()));
        made.languages.clone_from(&languages);
        labels.clone_into(&mut made.labels);
        made.hiding = self.state.hiding();
        let (hiding, before) = (made.hiding.clone(), &self.state.objects);
        let is_same =
            made.view == before.view && languages == before.languages && hiding == before.hiding;
        let changes_columns = self.found.alterations.iter().any(|alteration| {
            matches!(
                alteration,
                Alteration::AddColumn(..) | Alteration::AlterColumn { .. }
            )
        });
        if exists && is_same && !self.is_restructured && !changes_columns && !self.found.new_table {
            return Ok(());
        }
        let view = LabeledView {
            name,
            table: self.state.table(TableSlot::Main),
            structure: structure.clone(),
            choices: choices.clone(),
            languages,
            hiding,
        };
        self.alter(Alteration::PutView {
            view: Box::new(view),
            exists,
        });
        Ok(())
    }

    fn fit(
        &mut self,
        part: ObjectKind,
        role: ColumnLayout,
        existing: Option<&Existing>,
    ) -> Result<()> {
        let table = part.object(self.state);
        let key = self.wanted.structure.key.clone();
        match existing {
            Some(existing) => self.fit_columns(&table, role, existing)?,
            None => self.alter(Alteration::CreateTable {
                table: table.clone(),
                columns: role.columns(self.wanted.structure),
                key: if role == ColumnLayout::Rows {
                    vec![key.clone()]
                } else {
                    Vec::new()
                },
            }),
        }
        let Some(purpose) = part.index() else {
            return Ok(());
        };
        let columns = match role {
            ColumnLayout::History => vec![key, "versionnumber".to_owned()],
            _ => vec!["_updated_utc".to_owned()],
        };
        if let Some(existing) = existing {
            if existing.has_index(purpose) {
                return Ok(());
            }
            let is_deferred = part == ObjectKind::Table && self.state.objects.is_index_deferred;
            if is_deferred && !self.state.is_loaded() {
                self.found.made.is_index_deferred = true;
                return Ok(());
            }
            // Format 1 gave a history table another index, so that one has lost nothing.
            if !is_deferred && !existing.has_index("history") {
                self.note_lost_index(&table, &columns);
            }
        }
        let name = self.index_name(purpose);
        let clustered = role == ColumnLayout::History && existing.is_none();
        self.alter(Alteration::CreateIndex {
            table,
            name,
            columns,
            clustered,
        });
        Ok(())
    }

    fn fit_columns(
        &mut self,
        table: &Object,
        role: ColumnLayout,
        existing: &Existing,
    ) -> Result<()> {
        for column in role.columns(self.wanted.structure) {
            if existing.column(&column.name).is_none() {
                self.alter(Alteration::AddColumn(table.clone(), column));
            }
        }
        let stored = self
            .state
            .structure()
            .map_or(&[][..], |stored| &stored.columns);
        for (at, column) in self.wanted.structure.columns.iter().enumerate() {
            let Some(found) = existing.column(&column.name) else {
                continue;
            };
            let Some(old) = stored.get(at) else {
                let message = format!(
                    "the source has a new column `{}`, and `{}` has one of that name that Tidemark \
                     did not make",
                    column.name, table.name
                );
                let remedy = "Rename yours, or add the source's to `exclude_columns`.";
                return Err(Kind::Name.error(message, remedy));
            };
            // An operator may have run a slow alteration by hand.
            let (from, to) = (role.kind(old.kind), role.kind(column.kind));
            if from != to && found.kind != Some(to) {
                self.alter(Alteration::AlterColumn {
                    table: table.clone(),
                    from,
                    to: Column {
                        kind: to,
                        ..column.clone()
                    },
                    options: found.options.clone(),
                });
            }
        }
        Ok(())
    }
}

/// Whether an object or index that the table's stored settings want is gone. A snapshot will do.
pub fn lacks_any(state: &TableState, catalogue: &Catalogue) -> bool {
    let mut wanted = ObjectKind::ALL
        .iter()
        .filter(|part| part.is_wanted(&state.settings));
    let lacks_declared = |existing: &Existing| {
        let mut tags = state.objects.index_tags.iter();
        tags.any(|tag| !existing.has_index(tag))
    };
    wanted.any(|part| match catalogue.get(&part.object(state)) {
        Some(existing) if *part == ObjectKind::Table && lacks_declared(existing) => true,
        Some(_) if *part == ObjectKind::Table && state.objects.is_index_deferred => false,
        Some(existing) => part
            .index()
            .is_some_and(|purpose| !existing.has_index(purpose)),
        None => true,
    })
}
