from .report import EVENT_TYPES as EVENT_TYPES
from .report import event_type as event_type
