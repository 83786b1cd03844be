//! Records as JSON Lines or Parquet. Either way, each is handled as its line of JSON.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::SerializedFileReader;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::record::{Field, Row};
use parquet::schema::parser::parse_message_type;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

type Fallible<T> = Result<T, Box<dyn Error>>;

/// How a data set stores its records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "lowercase")]
pub enum ShardFormat {
    /// One JSON object on each line.
    #[default]
    Jsonl,
    /// The same columns, with the nested ones as JSON text.
    Parquet,
    /// JSON Lines, and beside each shard its arrays for graph networks.
    Npz,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Column {
    Integer,
    Number,
    Text,
    Json,
    Flag,
}

/// The last so many are there only in a set with certificates.
const CERTIFIED_COLUMNS: usize = 3;
const COLUMNS: [(&str, Column); 19] = [
    ("format", Column::Integer),
    ("hash", Column::Text),
    ("name", Column::Text),
    ("project", Column::Text),
    ("split", Column::Text),
    ("problem", Column::Text),
    ("instructions", Column::Integer),
    ("status", Column::Text),
    ("cost", Column::Number),
    ("lower_bound", Column::Number),
    ("heuristics", Column::Json),
    ("regret", Column::Json),
    ("provenance", Column::Json),
    ("instance", Column::Json),
    ("solution", Column::Json),
    ("stored", Column::Json),
    ("certified", Column::Flag),
    ("certified_bound", Column::Number),
    ("certificate", Column::Json),
];

impl ShardFormat {
    /// Those of a shard's files. The first has the records.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Jsonl => &["jsonl"],
            Self::Parquet => &["parquet"],
            Self::Npz => &["jsonl", "npz"],
        }
    }
}

/// That of a set whose shards have these files.
pub fn format_of(names: &[String]) -> Option<ShardFormat> {
    let is_there = |extension: &&str| names.iter().any(|name| name.ends_with(extension));
    let formats = [ShardFormat::Parquet, ShardFormat::Npz, ShardFormat::Jsonl];
    formats
        .into_iter()
        .find(|format| format.extensions().iter().all(is_there))
}

/// The bytes of a shard's files, in the order of their extensions.
pub fn encode(format: ShardFormat, lines: &[String]) -> Fallible<Vec<Vec<u8>>> {
    let text = || {
        lines
            .iter()
            .flat_map(|line| [line.as_bytes(), b"\n"])
            .collect_vec()
            .concat()
    };
    Ok(match format {
        ShardFormat::Jsonl => vec![text()],
        ShardFormat::Parquet => vec![table(lines)?],
        ShardFormat::Npz => vec![text(), super::arrays::encode(lines)?],
    })
}

pub fn read_lines(path: &Path) -> Fallible<Vec<String>> {
    if path
        .extension()
        .is_some_and(|extension| extension == "parquet")
    {
        SerializedFileReader::new(File::open(path)?)?
            .into_iter()
            .map(|row| Ok(line(&row?)))
            .collect()
    } else {
        Ok(std::fs::read_to_string(path)?
            .trim_start_matches('\u{feff}')
            .lines()
            .map(String::from)
            .collect())
    }
}

fn table(lines: &[String]) -> Fallible<Vec<u8>> {
    let rows: Vec<BTreeMap<&str, &RawValue>> = lines
        .iter()
        .map(|line| serde_json::from_str(line))
        .try_collect()?;
    let is_certified = rows.iter().any(|row| row.contains_key("certificate"));
    let columns = &COLUMNS[..COLUMNS.len() - if is_certified { 0 } else { CERTIFIED_COLUMNS }];
    let declaration = |&(name, column): &(&str, Column)| match column {
        Column::Flag => format!("optional boolean {name};"),
        Column::Integer => format!("optional int64 {name};"),
        Column::Number => format!("optional double {name};"),
        Column::Text | Column::Json => format!("optional binary {name} (STRING);"),
    };
    let schema = parse_message_type(&format!(
        "message record {{ {} }}",
        columns.iter().map(declaration).join(" ")
    ))?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None);
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?;
    let mut group = file.next_row_group()?;
    for &(name, column) in columns {
        let cells = rows
            .iter()
            .map(|row| {
                row.get(name)
                    .map(|cell| cell.get())
                    .filter(|&cell| cell != "null")
            })
            .collect_vec();
        let writer = group.next_column()?.ok_or("the schema lacks a column")?;
        match column {
            Column::Flag => fill::<BoolType>(writer, &cells, |cell| Ok(cell.parse()?)),
            Column::Integer => fill::<Int64Type>(writer, &cells, |cell| Ok(cell.parse()?)),
            Column::Number => fill::<DoubleType>(writer, &cells, |cell| Ok(cell.parse()?)),
            Column::Text => fill::<ByteArrayType>(writer, &cells, |cell| {
                Ok(serde_json::from_str::<String>(cell)?.into_bytes().into())
            }),
            Column::Json => fill::<ByteArrayType>(writer, &cells, |cell| Ok(ByteArray::from(cell))),
        }?;
    }
    group.close()?;
    Ok(file.into_inner()?)
}

fn fill<T: DataType>(
    mut writer: SerializedColumnWriter,
    cells: &[Option<&str>],
    parse: fn(&str) -> Fallible<T::T>,
) -> Fallible<()> {
    let values: Vec<_> = cells.iter().flatten().copied().map(parse).try_collect()?;
    let is_present = cells
        .iter()
        .map(|cell| i16::from(cell.is_some()))
        .collect_vec();
    writer
        .typed::<T>()
        .write_batch(&values, Some(&is_present), None)?;
    Ok(writer.close()?)
}

fn line(row: &Row) -> String {
    let entries = row.get_column_iter().map(|(name, field)| {
        let cell = match field {
            Field::Str(text) if COLUMNS.contains(&(name, Column::Json)) => text.clone(),
            Field::Str(text) => json!(text).to_string(),
            Field::Bool(flag) => flag.to_string(),
            Field::Long(number) => number.to_string(),
            Field::Double(number) => json!(number).to_string(),
            _ => "null".into(),
        };
        format!("{}:{cell}", json!(name))
    });
    format!("{{{}}}", entries.format(","))
}
