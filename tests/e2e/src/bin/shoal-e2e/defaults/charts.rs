//! What a chart's release keeps, and what an install must choose.
