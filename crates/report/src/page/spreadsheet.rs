//! Every stop as a row of CSV.

use std::sync::LazyLock;

use anyhow::Result;
use itertools::Itertools;
use regex::Regex;
use scull_cluster::{Unit, printable};

use super::{
    measure::{NodeWatts, Rates},
    scenario::Scenario,
};
use crate::date_and_time;

const COLUMNS: &str = "scenario,data,time,job,step,user,account,partition,name,moment,level,\
    p_failed,reason,nodes,cpus,gpus,ran_s,ending,counts_as";
/// What a spreadsheet takes for a formula, a number, a date or a truth value.
static NOT_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*";
    Regex::new(&format!(r"(?i)^([^\p{{L}}_]|(true|false)$|{month}[-/. ]*\d[-/., \d]*$)"))
        .expect("a constant pattern")
});

/// The hours are in each measure that can be given.
pub fn spreadsheet(
    scenarios: &[Scenario<'_>],
    simulated: bool,
    rates: &Rates,
    (unit, watts): (Unit, Option<NodeWatts>),
) -> Result<Vec<u8>> {
    let mut measures = rates.measures(unit, watts);
    measures.retain(|measure| measure.weights.is_some());
    let mut titles: Vec<_> = COLUMNS.split(',').map(String::from).collect();
    for measure in &measures {
        let name = measure.name.to_lowercase().replace(['-', ' '], "_").replace('₂', "2");
        for figure in ["saved", "lost", "denied"] {
            titles.extend(["at_least", "at_most"].map(|bound| format!("{figure}_{name}_{bound}")));
        }
    }
    let mut sheet = csv::Writer::from_writer(Vec::new());
    sheet.write_record(titles)?;
    for (scenario, stop) in scenarios.iter().flat_map(|it| it.stops.iter().map(move |s| (it, s))) {
        let (owner, held) = (stop.owner, stop.resources);
        let mut row = vec![
            scenario.name.clone(),
            if simulated { "simulated" } else { "real" }.to_owned(),
            date_and_time(stop.acted_at),
            stop.job.to_owned(),
            stop.step.map(|step| step.to_string()).unwrap_or_default(),
        ];
        row.extend([owner.user, owner.account, owner.partition, stop.name].map(as_text));
        row.extend([stop.moment.name(), stop.level.name()].map(String::from));
        row.extend([
            stop.p_failed.map_or(String::new(), |chance| format!("{chance:.3}")),
            as_text(&stop.reason),
        ]);
        row.extend([held.nodes, held.cpus, held.gpus].map(|count| count.to_string()));
        let ending =
            stop.ending.map_or("unknown".to_owned(), |it| format!("{it:?}").to_lowercase());
        row.extend([stop.used_s.to_string(), ending, stop.weight.to_string()]);
        for measure in &measures {
            let bounds = stop.least.iter().zip(&stop.most).flat_map(|(least, most)| [least, most]);
            let cell = |it: f64| if it.is_finite() { format!("{it:.4}") } else { String::new() };
            row.extend(bounds.map(|hours| cell(measure.of(hours))));
        }
        sheet.write_record(row)?;
    }
    Ok(sheet.into_inner()?)
}

/// An apostrophe keeps a cell text. One follows a semicolon too where a formula could, since some
/// spreadsheets begin a cell there.
pub(crate) fn as_text(text: &str) -> String {
    let text = printable(text);
    let mut parts = text.split(';').enumerate().map(|(place, part)| {
        let needs_mark = match place {
            0 => NOT_TEXT.is_match(part),
            _ => part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']),
        };
        format!("{}{part}", if needs_mark { "'" } else { "" })
    });
    parts.join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_would_not_take_for_text_is_marked() {
        for marked in ["=1+1", "+x", "-x", "@x", " =x", "007", "1e5", "SEPT2", "mar-1", "TRUE"] {
            assert_eq!(as_text(marked), format!("'{marked}"));
        }
        for plain in ["", "relax", "marble2x", "über", "_tmp", "a=b; 3 nodes"] {
            assert_eq!(as_text(plain), plain);
        }
        assert_eq!(as_text("a;=1"), "a;'=1");
    }
}
