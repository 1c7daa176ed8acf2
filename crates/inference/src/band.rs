//! The values that one layer hands to the next.

use std::{mem, ops::Range};

/// Rows of nodes × columns of ticks × channels. Each value is the difference from what the layer
/// gives where it sees only padding. So the rows above and below the band are zeros, and are left out.
pub(crate) struct Band {
    pub first_row: usize,
    pub rows: usize,
    pub columns: usize,
    /// How many of the first columns will be the same at every later tick.
    pub settled: usize,
    /// How many columns lie between the starts of two rows. Those past `columns` mean nothing.
    pub pitch: usize,
    pub channels: usize,
    pub cells: Vec<f32>,
    /// What `cells` held before the last layer that replaced them. The next such layer reuses its memory.
    pub previous: Vec<f32>,
}

fn higher(one: f32, other: f32) -> f32 {
    if one > other { one } else { other }
}

/// The ReLU of a value, where both are differences from their values on padding.
pub(crate) fn rectified(difference: f32, on_padding: f32) -> f32 {
    higher(difference + on_padding, 0.0) - higher(on_padding, 0.0)
}

impl Band {
    /// Moves the cells to `previous`, and leaves `cells` empty for the new ones.
    pub fn start_anew(&mut self) {
        mem::swap(&mut self.cells, &mut self.previous);
        self.cells.clear();
    }

    /// Where some columns of a row lie in the cells.
    fn places(&self, row: usize, columns: Range<usize>) -> Range<usize> {
        let start = row * self.pitch;
        (start + columns.start) * self.channels..(start + columns.end) * self.channels
    }

    /// Puts the columns that were held from earlier ticks in front of its own.
    pub fn prepend(&mut self, held: &[f32]) {
        if held.is_empty() {
            return;
        }
        self.start_anew();
        let more = held.len() / (self.rows * self.channels);
        let length = more * self.channels;
        for row in 0..self.rows {
            let own = self.places(row, 0..self.columns);
            self.cells.extend_from_slice(&held[row * length..][..length]);
            self.cells.extend_from_slice(&self.previous[own]);
        }
        self.columns += more;
        self.settled += more;
        self.pitch = self.columns;
    }

    /// Holds at most so many of its last settled columns for a later tick.
    pub fn hold(&self, most: usize, held: &mut Vec<f32>) {
        let columns = self.settled.saturating_sub(most)..self.settled;
        held.clear();
        for row in 0..self.rows {
            held.extend_from_slice(&self.cells[self.places(row, columns.clone())]);
        }
    }

    /// Changes each cell, given the figure of its channel.
    pub fn change_each<T>(&mut self, figures: &[T], change: impl Fn(f32, &T) -> f32) {
        for channels in self.cells.chunks_mut(self.channels) {
            for (cell, figure) in channels.iter_mut().zip(figures) {
                *cell = change(*cell, figure);
            }
        }
    }

    /// Takes the highest of each two rows and two columns.
    pub fn pool(&mut self) {
        self.start_anew();
        let (channels, columns) = (self.channels, self.columns / 2);
        let rows = self.first_row / 2..(self.first_row + self.rows).div_ceil(2);
        let (previous, padding) = (&self.previous, vec![0.0; 2 * columns * channels]);
        for pooled in rows.clone() {
            let [upper, lower] = [2 * pooled, 2 * pooled + 1].map(|row| {
                let own = row.checked_sub(self.first_row).filter(|&own| own < self.rows);
                let places = own.map(|own| self.places(own, 0..2 * columns));
                let cells = places.map_or(&padding[..], |places| &previous[places]);
                cells.chunks_exact(2 * channels).map(|pair| pair.split_at(channels))
            });
            for ((a, b), (c, d)) in upper.zip(lower) {
                let corners = a.iter().zip(b).zip(c.iter().zip(d));
                let highest =
                    corners.map(|((&a, &b), (&c, &d))| higher(higher(a, b), higher(c, d)));
                self.cells.extend(highest);
            }
        }
        (self.first_row, self.rows) = (rows.start, rows.len());
        (self.columns, self.pitch, self.settled) = (columns, columns, self.settled / 2);
    }

    /// Leaves only each channel's highest value. `held` has the highest of the settled columns.
    pub fn take_highest(&mut self, held: &mut Vec<f32>) {
        // Some row below the nodes always sees only padding, where the difference is 0.
        held.resize(self.channels, 0.0);
        self.raise(held, 0..self.settled);
        let mut highest = held.clone();
        self.raise(&mut highest, self.settled..self.columns);
        self.cells = highest;
        (self.first_row, self.rows, self.columns, self.pitch, self.settled) = (0, 1, 1, 1, 0);
    }

    fn raise(&self, highest: &mut [f32], columns: Range<usize>) {
        for row in 0..self.rows {
            for channels in self.cells[self.places(row, columns.clone())].chunks(self.channels) {
                for (most, &cell) in highest.iter_mut().zip(channels) {
                    *most = higher(*most, cell);
                }
            }
        }
    }
}
