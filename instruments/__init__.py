"""The plugin API. The built-in instruments use nothing that an outside one cannot."""

from instruments.base import Context, Instrument, Role
from instruments.errors import InputError, InstrumentError, Interruption
from instruments.handles import Column, Data, Files, Handle, Model, Part, Table
from instruments.outputs import Metric, MetricSpec, Outputs, Result, TableSpec
from instruments.traits import Challenge, Traits

__all__ = [
    "Challenge",
    "Column",
    "Context",
    "Data",
    "Files",
    "Handle",
    "InputError",
    "Instrument",
    "InstrumentError",
    "Interruption",
    "Metric",
    "MetricSpec",
    "Model",
    "Outputs",
    "Part",
    "Result",
    "Role",
    "Table",
    "TableSpec",
    "Traits",
]
