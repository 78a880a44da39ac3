//! Keeps the label tables equal to the source's labels.
//!
//! The target remembers how far the source had come when the labels were last up to date. So labels
//! that a run has skipped, or could not read, are the next run's work.

use std::collections::BTreeSet;
use std::time::Duration;

use xxhash_rust::xxh3::Xxh3;

use super::discovery::Discovery;
use super::run::SyncRun;
use super::schedule::retrying;
use crate::destination::{LabelVersions, Labels, MetadataKey, MetadataRow, Session};
use crate::error::{Error, Interrupt, Result};
use crate::schema::{LabelTable, TableName, Time, row_digest};
use crate::source::LabelSource;
use crate::table::{Lack, Step, TableState, WritePlan};

impl SyncRun<'_> {
    /// Labels come after the tables, which they must not delay. Returns what is to be remembered.
    pub fn serve_labels(&mut self) -> Option<MetadataRow> {
        let (stored, settings) = (&self.discovery.stored, &self.discovery.settings);
        let key = LabelVersions::checked_key(settings);
        let (checked, news) = (stored.metadata.cached(&key), self.newest_news());
        // A run for some tables leaves news to the next run for all.
        let has_news = checked.as_ref() != Some(&news) && self.run.only.is_empty();
        let (left_out, has_taken_over) = self.tables_of_others();
        let are_lost = has_taken_over || stored.has_lost_labels(settings);
        let known = stored.metadata.cached(&LabelVersions::key(settings));
        let are_missing = are_lost || known.is_none_or(|it| it.left_out != left_out);
        let outcome = if has_news || are_missing {
            self.refresh_labels(&left_out, are_lost)
        } else {
            Ok(())
        };
        if self.labels.is_empty() && self.discovery.wants_labels() && outcome.is_ok() {
            let warning = "`labels` is on, but the source has no labels, so the labeled views have no label columns";
            self.report.warnings.push(warning.to_owned());
        }
        let failure = outcome.as_ref().err();
        if self.run.only.is_empty() && !failure.is_some_and(|it| it.is(Interrupt::Throttled)) {
            self.store_label_gaps(failure);
        }
        let row = (has_news && failure.is_none()).then(|| key.row(&news));
        self.report_labels(outcome);
        row
    }

    /// The open folder, or else when a table last reached the end of its source. A read without rows
    /// counts too, since the source's metadata may have changed.
    fn newest_news(&self) -> String {
        let synced = self
            .tasks
            .iter()
            .filter_map(|task| task.state.stats.synced)
            .max();
        match self.discovery.open_folder() {
            Some(folder) => folder.to_owned(),
            None => synced.unwrap_or(Time::EARLIEST).to_string(),
        }
    }

    /// The schema's tables that come from other sources, and whether this run has made any its own.
    fn tables_of_others(&self) -> (BTreeSet<TableName>, bool) {
        let is_own =
            |state: &TableState| !state.is_made() || state.is_from(&self.discovery.identity);
        let others = self
            .discovery
            .stored
            .readable_states()
            .filter(|it| !is_own(it));
        let mut names = BTreeSet::from_iter(others.map(|state| state.name.clone()));
        let before = names.len();
        for task in self.tasks.iter().filter(|task| is_own(&task.state)) {
            names.remove(&task.state.name);
        }
        let has_taken_over = names.len() < before;
        (names, has_taken_over)
    }

    fn refresh_labels(&mut self, left_out: &BTreeSet<TableName>, are_lost: bool) -> Result<()> {
        let discovery = self.discovery.clone();
        let Some(refresh) = retrying(self.deadline, || {
            LabelRefresh::download(&discovery, left_out, are_lost)
        })?
        else {
            return Ok(());
        };
        let digest = self.target.retrying(|session| refresh.store(session))?;
        if digest != self.labels {
            self.labels = digest;
            self.redefine_labeled_views();
        }
        Ok(())
    }

    fn redefine_labeled_views(&mut self) {
        let outdated = self.places(|task| self.step_of(task) == Step::Define);
        self.make_due(self.with_their_groups(&outdated));
        if !self.run.hand_out {
            self.serve(|task, step| step == Step::Define || task.group.is_some());
        }
    }

    /// Each table with a labeled view has a gap for as long as the labels fail.
    fn store_label_gaps(&mut self, failure: Option<&Error>) {
        let is_labels = |lack: &Lack| *lack == Lack::Labels;
        for task in self
            .tasks
            .iter_mut()
            .filter(|task| task.state.settings.labels)
        {
            if task
                .state
                .problems
                .gaps
                .all()
                .any(|gap| is_labels(&gap.lack))
                == failure.is_some()
            {
                continue;
            }
            let mut plan = None;
            let stored = self.target.once(|session| {
                let name = std::slice::from_ref(&task.state.name);
                let table = session.open_one(&name[0], Duration::ZERO)?;
                let plan = plan.insert(WritePlan::new(&table.state, session.now()));
                // Another run may have taken the table's labels away meanwhile.
                match failure.filter(|_| table.state.settings.labels) {
                    Some(error) => {
                        let error = error.clone().at("the labels are outdated");
                        plan.after
                            .problems
                            .gaps
                            .open(Lack::Labels, error, plan.stamp);
                    }
                    None => plan.after.problems.gaps.close(is_labels),
                }
                session.commit(std::slice::from_ref(plan))?;
                session.release(name)
            });
            // After any failure the state is as it was, and the next run tries again.
            if let (Ok(()), Some(plan)) = (stored, plan)
                && plan.before.version() == task.state.version()
            {
                task.report.show(&plan.after);
                task.state = plan.after;
            }
        }
    }

    pub fn report_labels(&mut self, outcome: Result<()>) {
        match outcome {
            Ok(()) => {}
            Err(error) if self.discovery.wants_labels() && !error.is(Interrupt::Throttled) => {
                self.report.error = Some(error.at("labels"))
            }
            Err(error) => self.report.warnings.push(error.at("labels").to_string()),
        }
    }
}

/// Labels that have been downloaded, and are yet to be stored.
struct LabelRefresh {
    key: MetadataKey<LabelVersions>,
    versions: LabelVersions,
    changed: Vec<Labels>,
}

impl LabelRefresh {
    /// None if the labels are as they were.
    fn download(
        discovery: &Discovery,
        left_out: &BTreeSet<TableName>,
        are_lost: bool,
    ) -> Result<Option<Self>> {
        let (stored, source) = (&discovery.stored, discovery.source.labels());
        let key = LabelVersions::key(&discovery.settings);
        let (known, version) = (stored.metadata.cached(&key), source.labels_version()?);
        let is_current = |known: &LabelVersions| {
            known.left_out == *left_out
                && (version.is_none() || (version == known.version && !are_lost))
        };
        if known.as_ref().is_some_and(is_current) {
            return Ok(None);
        }
        let (mut hashes, mut changed) = (known.unwrap_or_default().hashes, Vec::new());
        if version.is_some() {
            for (labels, hash) in read(source, left_out)? {
                if hashes.insert(labels.table.name.to_owned(), hash.clone()) != Some(hash)
                    || are_lost
                {
                    changed.push(labels);
                }
            }
        }
        let versions = LabelVersions {
            version,
            hashes,
            left_out: left_out.clone(),
        };
        Ok(Some(Self {
            key,
            versions,
            changed,
        }))
    }

    /// Returns the new digest.
    fn store(&self, session: &Session) -> Result<String> {
        if !self.changed.is_empty() {
            session.create_label_tables()?;
        }
        session.replace_labels(&self.changed, &self.key, &self.versions)?;
        Ok(self.versions.digest())
    }
}

/// The rows of each label table, with their hash.
fn read(
    source: &dyn LabelSource,
    left_out: &BTreeSet<TableName>,
) -> Result<[(Labels, String); LabelTable::ALL.len()]> {
    let mut all = LabelTable::ALL.map(|table| (Labels::new(table), Xxh3::new()));
    let given = source.read_labels(&mut |table, row| {
        let entity = row[table.entity_cell()].text();
        if entity.is_some_and(|name| left_out.contains(&TableName::new(name))) {
            return Ok(());
        }
        for (labels, hash) in &mut all {
            if labels.table.name == table.name {
                hash.update(&row_digest(row).to_le_bytes());
                labels.add(row);
            }
        }
        Ok(())
    })?;
    // A choice may move from one label table to another, so a table that any of them names loses its
    // old labels in all that the source has.
    let entities: BTreeSet<_> = all
        .iter()
        .flat_map(|(labels, _)| labels.entities.clone())
        .collect();
    for (labels, _) in all
        .iter_mut()
        .filter(|(labels, _)| given.contains(&labels.table))
    {
        labels.entities.clone_from(&entities);
    }
    Ok(all.map(|(labels, hash)| (labels, format!("{:x}", hash.digest()))))
}
