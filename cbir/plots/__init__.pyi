from .heat_maps import plot_heat_maps
from .results import plot_identified, plot_match, plot_search
from .saving import check_target

__all__ = ["check_target", "plot_heat_maps", "plot_identified", "plot_match", "plot_search"]
