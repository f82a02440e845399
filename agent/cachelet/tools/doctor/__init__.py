"""The checks behind `cachelet doctor`. They only read."""
