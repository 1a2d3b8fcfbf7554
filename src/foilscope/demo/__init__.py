"""A mechanics quiz with simulated students who hold planted misconceptions."""

from foilscope.demo.quiz import miskeyed, planted
from foilscope.demo.students import demo_responses

__all__ = ["demo_responses", "miskeyed", "planted"]
