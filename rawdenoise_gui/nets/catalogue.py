"""Every architecture that a recipe or a model file may name."""

from collections.abc import Callable

from rawdenoise_gui.nets.blocks import Backbone
from rawdenoise_gui.nets.bounded_unet import BoundedUNet
from rawdenoise_gui.nets.denoimer import MultiStageDenoimer
from rawdenoise_gui.nets.gated_unet import GatedUNet
from rawdenoise_gui.nets.led_unet import LedUNet
from rawdenoise_gui.nets.nafnet import NAFNet
from rawdenoise_gui.nets.nafnet_convnext import NAFNetConvNeXt
from rawdenoise_gui.nets.restormer import Restormer
from rawdenoise_gui.nets.unet import ResidualUNet
from rawdenoise_gui.nets.unetpp import UNetPlusPlus

ARCHITECTURES: dict[str, Callable[..., Backbone]] = {
    "bounded-unet": BoundedUNet,
    "residual-unet": ResidualUNet,
    "gated-unet": GatedUNet,
    "nafnet": NAFNet,
    "nafnet-convnext": NAFNetConvNeXt,
    "restormer": Restormer,
    "ms-denoimer": MultiStageDenoimer,
    "led-unet": LedUNet,
    "unetpp-cbam": UNetPlusPlus,
}
