//! Parquet, a row group at a time.

use std::io::Write;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::rows::{COLUMNS, Cell, Type, cells};
use super::{Source, unwritable};
use crate::Result;

/// A row group ends at this many rows, or this many bytes of text.
const GROUP: (usize, usize) = (32_768, 24 << 20);

/// One column of a row group: whether each row has a value, and those values, in one of the lists.
#[derive(Default, Clone)]
struct Column {
    present: Vec<i16>,
    integers: Vec<i64>,
    floats: Vec<f64>,
    texts: Vec<ByteArray>,
}

pub fn parquet(source: &Source, out: impl Write + Send) -> Result<()> {
    let fields = COLUMNS.iter().map(|(name, kind)| match kind {
        Type::Integer => format!("optional int64 {name};"),
        Type::Float => format!("optional double {name};"),
        Type::Time => format!("optional int64 {name} (TIMESTAMP(MICROS,true));"),
        Type::Text => format!("optional binary {name} (STRING);"),
    });
    let schema = parse_message_type(&format!("message actum {{ {} }}", fields.collect::<String>()));
    let about = source.about().map(|(name, value)| KeyValue::new(name.into(), value));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(about.into()));
    let schema = Arc::new(schema.expect("the schema is well formed"));
    let mut file =
        SerializedFileWriter::new(out, schema, Arc::new(properties.build())).map_err(unwritable)?;

    let (mut columns, mut bytes) = (vec![Column::default(); COLUMNS.len()], 0);
    source.each(|item| {
        for (column, cell) in columns.iter_mut().zip(cells(&item, source.report.verdict)) {
            column.present.push(i16::from(!matches!(cell, Cell::Null)));
            match cell {
                Cell::Null => {}
                Cell::Integer(number) => column.integers.push(number as i64),
                Cell::Time(time) => column.integers.push(time.micros()),
                Cell::Float(number) => column.floats.push(number),
                Cell::Text(text) => {
                    bytes += text.len();
                    column.texts.push(text.into_owned().into_bytes().into());
                }
            }
        }
        if columns[0].present.len() >= GROUP.0 || bytes >= GROUP.1 {
            bytes = 0;
            write_group(&mut file, &mut columns).map_err(unwritable)?;
        }
        Ok(())
    })?;
    if !columns[0].present.is_empty() {
        write_group(&mut file, &mut columns).map_err(unwritable)?;
    }
    file.close().map(drop).map_err(unwritable)
}

fn write_group(
    file: &mut SerializedFileWriter<impl Write + Send>,
    columns: &mut [Column],
) -> parquet::errors::Result<()> {
    let mut group = file.next_row_group()?;
    for (column, (_, kind)) in columns.iter_mut().map(std::mem::take).zip(COLUMNS) {
        let mut writer = group.next_column()?.expect("the schema has every column");
        let present = Some(&column.present[..]);
        match kind {
            Type::Integer | Type::Time => {
                writer.typed::<Int64Type>().write_batch(&column.integers, present, None)
            }
            Type::Float => writer.typed::<DoubleType>().write_batch(&column.floats, present, None),
            Type::Text => writer.typed::<ByteArrayType>().write_batch(&column.texts, present, None),
        }?;
        writer.close()?;
    }
    group.close().map(drop)
}
