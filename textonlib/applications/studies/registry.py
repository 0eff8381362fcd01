"""Every recorded table: those of `textonlib.experiments`, and those of the classifier."""

from textonlib.applications.studies import classifier_tables
from textonlib.experiments import table_registry

ALL_TABLES = table_registry.TABLES | classifier_tables.TABLES
