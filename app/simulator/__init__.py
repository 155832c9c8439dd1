"""A strict stand-in for Sarvam's /v2 API, for the tests and the demo.

It imports nothing from the gateway, so a mistaken belief there is not repeated here.
"""

from app.simulator.rate_limit import RateLimit
from app.simulator.server import Simulator
from app.simulator.steps import Fault, Hangup, Raw, Received, Reply, Step, ToolCall

__all__ = ["Fault", "Hangup", "RateLimit", "Raw", "Received", "Reply", "Simulator", "Step", "ToolCall"]
