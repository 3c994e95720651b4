//! Runs saved cases again, each on a connection of its own, and gives a verdict on each.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, bail, ensure};
use walkdir::WalkDir;

use crate::cli::Exit;
use crate::cli::output::{print_stderr, shown};
use crate::cli::probe::{MAX_CALLS, Run, TargetArgs, commit};
use crate::cli::redaction::without_secrets;
use crate::cli::save_folder::SaveFolder;
use crate::engine::Finding;
use crate::probe::{CaseFile, Merged, ProbeContext, Recheck, Verdict};
use crate::protocol::Side;
use crate::report::words::counted;
use crate::report::{Report, escape};
use crate::rulebook::RuleInfo;
use crate::syntax::text::{printable, quote};

const ALONE: &str = "it passes alone; run `probe` again to check it after the other cases";

pub fn replay_one(file: &CaseFile, flags: &TargetArgs, mut folder: SaveFolder) -> anyhow::Result<Exit> {
    let rule = rule_of(file, flags)?;
    let context = flags.context(file.seed, Some(MAX_CALLS), &folder)?;
    let mut run = Run::begin(&context, flags)?;
    let recheck = plan(file, rule, &mut run)?;
    if flags.dry_run {
        return run.list();
    }
    let (report, verdict) = perform(&recheck, run)?;
    commit(&context, &mut folder);
    flags.report.write(&report)?;
    print_stderr(&line(&name_of(file), &verdict, Some(ALONE)));
    Ok(exit_of(&[verdict]))
}

/// Returns the case files under a folder, and those that look like one but cannot be read.
pub fn in_folder(folder: &Path) -> anyhow::Result<Vec<(PathBuf, anyhow::Result<CaseFile>)>> {
    let is_shown =
        |found: &walkdir::DirEntry| found.depth() == 0 || !found.file_name().to_string_lossy().starts_with('.');
    let mut cases = Vec::new();
    for found in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let path = found.with_context(|| format!("cannot search {}", shown(folder)))?.into_path();
        if path.is_file() && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            let case = File::open(&path).map_err(anyhow::Error::from).and_then(CaseFile::read);
            cases.extend(case.transpose().map(|case| (path, case)));
        }
    }
    ensure!(!cases.is_empty(), "{} holds no case file; `mcplint probe --save FOLDER` writes them", shown(folder));
    Ok(cases)
}

/// A case that cannot be run does not keep the others from running.
pub fn replay_all(
    cases: Vec<(PathBuf, anyhow::Result<CaseFile>)>,
    flags: &TargetArgs,
    mut folder: SaveFolder,
) -> anyhow::Result<Exit> {
    let (mut contexts, mut reports, mut verdicts) = (BTreeMap::<u64, Arc<ProbeContext>>::new(), Vec::new(), Vec::new());
    let mut lines = String::new();
    for (path, file) in cases {
        let name = file.as_ref().map_or_else(|_| shown(&path), |file| format!("{} ({})", name_of(file), shown(&path)));
        let verdict = match file.and_then(|file| Ok((rule_of(&file, flags)?, file))) {
            Err(error) => Err(error),
            Ok(_) if flags.dry_run => {
                lines += &escape::text_in_log(&format!("Would run {name}\n"));
                continue;
            }
            Ok((rule, file)) => {
                let is_first = contexts.is_empty();
                let context = &*match contexts.entry(file.seed) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(flags.context(file.seed, Some(MAX_CALLS), &folder)?),
                };
                // A server that is dead from the start is no verdict on any case.
                let run = if is_first { Ok(Run::begin(context, flags)?) } else { Run::begin_again(context, flags) };
                run.and_then(|mut run| perform(&plan(&file, rule, &mut run)?, run)).map(|(report, verdict)| {
                    reports.push(report);
                    verdict
                })
            }
        };
        let verdict = verdict.unwrap_or_else(|error| Verdict::Unknown(without_secrets(&format!("{error:#}"))));
        lines += &line(&name, &verdict, None);
        verdicts.push(verdict);
        if contexts.values().any(|context| context.is_interrupted.load(Ordering::Relaxed)) {
            print_stderr(&lines);
            bail!("interrupted; the other cases have not run");
        }
    }
    contexts.values().take(1).for_each(|context| commit(context, &mut folder));
    merge(reports).iter().try_for_each(|report| flags.report.write(report))?;
    print_stderr(&lines);
    if !flags.dry_run {
        let count = |exit| verdicts.iter().filter(|verdict| exit_of(std::slice::from_ref(verdict)) == exit).count();
        let [fixed, unfixed, unknown] = [Exit::Clean, Exit::Findings, Exit::Error].map(count);
        let all = counted(verdicts.len() as u64, "case");
        print_stderr(&format!("{all}: {fixed} fixed, {unfixed} not fixed, {unknown} cannot tell.\n"));
    }
    Ok(exit_of(&verdicts))
}

fn rule_of(file: &CaseFile, flags: &TargetArgs) -> anyhow::Result<&'static RuleInfo> {
    let (name, policy) = (quote(&file.rule), flags.report.gate.policy());
    let rule = RuleInfo::named(&file.rule)
        .or_else(|| policy.house_rules.iter().map(|own| own.info).find(|own| file.is_of(own)));
    let rule = rule.with_context(|| {
        format!("the case tests the rule {name}, which this mcplint does not know; upgrade mcplint")
    })?;
    ensure!(policy.covers(rule, Side::Server), "the case tests {name}, which your settings leave out; select it");
    Ok(rule)
}

fn plan<'a>(file: &'a CaseFile, rule: &'static RuleInfo, run: &mut Run) -> anyhow::Result<Recheck<'a>> {
    run.eras.sort_by_key(|era| file.similarity(&era.server));
    let era = run.eras.pop_if(|era| file.similarity(&era.server) > 0);
    std::mem::replace(&mut run.eras, Vec::from_iter(era)).into_iter().try_for_each(|era| era.discard())?;
    let era =
        run.eras.first_mut().context("the server does not support the case's revision; run `mcplint probe` again")?;
    let (recheck, case) = Recheck::plan(file, rule, &era.server)?;
    era.cases = vec![case];
    Ok(recheck)
}

fn perform(recheck: &Recheck, run: Run) -> anyhow::Result<(Report, Verdict)> {
    let (Merged { mut report, .. }, history) = run.perform()?;
    report.excused.is_partial = true;
    let verdict = recheck.verdict(&report, &history);
    Ok((report, verdict))
}

/// Merging numbers the findings anew, so each finding's cases are looked up by what the finding is about.
fn merge(reports: Vec<Report>) -> Option<Report> {
    let key = |finding: &Finding| (finding.rule.name, finding.side, finding.topic.clone());
    let mut cases = BTreeMap::<_, Vec<_>>::new();
    for (report, finding) in reports.iter().flat_map(|report| report.findings.iter().map(move |it| (report, it))) {
        cases.entry(key(finding)).or_default().extend_from_slice(report.cases_of(finding));
    }
    let mut merged = reports.into_iter().reduce(|mut merged, mut other| {
        if let Some((own, other)) = merged.probe.as_mut().zip(other.probe.take()) {
            own.cases.extend(other.cases);
            own.calls.made += other.calls.made;
            own.calls.planned += other.calls.planned;
            own.calls.called.extend(other.calls.called);
        }
        merged.append(other);
        merged
    })?;
    merged.findings.iter_mut().enumerate().for_each(|(index, finding)| finding.index = index);
    let by_finding = Vec::from_iter(merged.findings.iter().map(|it| cases.get(&key(it)).cloned().unwrap_or_default()));
    merged.probe.as_mut()?.cases_by_finding = by_finding;
    Some(merged)
}

fn name_of(file: &CaseFile) -> String {
    format!("{} in {}", quote(&file.rule), quote(&file.case))
}

fn line(name: &str, verdict: &Verdict, if_fixed: Option<&str>) -> String {
    let (verdict, why) = match verdict {
        Verdict::Fixed => ("Fixed", if_fixed),
        Verdict::Recurs => ("Not fixed", None),
        Verdict::Failed(why) => ("Not fixed", Some(why.as_str())),
        Verdict::Unknown(why) => ("Cannot tell", Some(why.as_str())),
    };
    let why = why.map(|why| format!(": {}", printable(why))).unwrap_or_default();
    escape::text_in_log(&format!("{verdict}: {name}{why}\n"))
}

fn exit_of(verdicts: &[Verdict]) -> Exit {
    if verdicts.iter().any(|verdict| matches!(verdict, Verdict::Recurs | Verdict::Failed(_))) {
        Exit::Findings
    } else if verdicts.iter().all(|verdict| matches!(verdict, Verdict::Fixed)) {
        Exit::Clean
    } else {
        Exit::Error
    }
}
