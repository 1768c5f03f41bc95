"""Shrunk models of torchvision, timm, transformers and torch.nn, with random weights.

Each entry makes a model and its calls. The first call is the example that is exported, and a size
in which the calls differ is dynamic.
"""

import torch
from torch import nn


def images(*sizes, batches=(1,)):
    sizes = sizes * len(batches) if len(sizes) == 1 else sizes
    return [{"x": torch.randn(b, 3, size, size)} for b, size in zip(batches, sizes, strict=True)]


def vision(name, *sizes, batches=(1,), **options):
    def make():
        import torchvision

        model, calls = (
            torchvision.models.get_model(name, **options),
            images(*sizes, batches=batches),
        )
        return model, [{"input": call["x"]} for call in calls] if "lraspp" in name else calls

    return make


def timm(name, *sizes, batches=(1,), **options):
    def make():
        import timm

        return timm.create_model(name, num_classes=10, **options), images(*sizes, batches=batches)

    return make


def sentences(*names, padded=True):
    calls = []
    for batch, length in [(2, 12), (3, 7), (1, 20)]:
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[-1, length - 2 :] = 0
        tokens = {name: torch.randint(4, 90, (batch, length)) for name in ("input_ids", *names)}
        calls.append(tokens | {"attention_mask": mask} if padded else tokens)
    return calls


def pixels(size=32, batches=(2, 3)):
    return lambda: [{"pixel_values": call["x"]} for call in images(size, batches=batches)]


SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
ENCODER = SMALL | {"intermediate_size": 48}
TEXT = ENCODER | {"vocab_size": 96, "pad_token_id": 0}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
BOTH = {"d_model": 32, "vocab_size": 96, "pad_token_id": 0} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in [("layers", 1), ("attention_heads", 4), ("ffn_dim", 48)]
}
PATCHES = ENCODER | {"image_size": 32, "patch_size": 8}


def hub(kind, calls=sentences, task="AutoModel", **settings):
    def make():
        import transformers

        config = transformers.AutoConfig.for_model(kind, **settings)
        config.use_cache = False
        return getattr(transformers, task).from_config(config), calls()

    return make


def causal(kind, **settings):
    return hub(kind, task="AutoModelForCausalLM", **settings)


def translations():
    return sentences("decoder_input_ids")


def speech():
    return [
        {"input_features": torch.randn(2, 8, 40), "decoder_input_ids": torch.randint(90, (2, n))}
        for n in (5, 9)
    ]


def waves():
    return [{"input_values": torch.randn(1, length)} for length in (800, 1234)]


def sequences(layer, *shapes):
    return lambda: (layer(), [{"input": torch.randn(shape)} for shape in shapes])


def transformer():
    calls = [{"src": torch.randn(2, n, 16), "tgt": torch.randn(2, n - 2, 16)} for n in (7, 11)]
    return nn.Transformer(16, 2, 1, 1, 24, batch_first=True), calls


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3), nn.InstanceNorm2d(8, affine=True), nn.PReLU()
        )
        self.low = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(8, 16, 3, padding="same"), nn.GroupNorm(4, 16), nn.Mish()
        )
        self.up = nn.ConvTranspose2d(16, 8, 2, 2)
        self.out = nn.Sequential(
            nn.Conv2d(16, 12, 1), nn.PixelShuffle(2), nn.Upsample(scale_factor=1.5, mode="bicubic")
        )

    def forward(self, x):
        x = self.down(x)
        return self.out(torch.cat([x, self.up(self.low(x))], 1))


WAV2VEC = ENCODER | {
    "conv_dim": (16, 16),
    "conv_kernel": (10, 3),
    "conv_stride": (5, 2),
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
NO_DOWNLOAD = {"weights_backbone": None, "num_classes": 3}
ARCHITECTURES = {
    "resnet": vision("resnet18", 48, 70, batches=(2, 3)),
    "mobilenet_v2": vision("mobilenet_v2", 64, width_mult=0.25),
    "mobilenet_v3": vision("mobilenet_v3_small", 64, batches=(2, 1)),
    "shufflenet": vision("shufflenet_v2_x0_5", 64, batches=(2, 3)),
    "squeezenet": vision("squeezenet1_1", 67),
    "googlenet": vision("googlenet", 64, aux_logits=False, init_weights=False),
    "regnet": vision("regnet_y_400mf", 64),
    "lraspp": vision("lraspp_mobilenet_v3_large", 64, **NO_DOWNLOAD),
    "deeplab": vision("deeplabv3_mobilenet_v3_large", 64, **NO_DOWNLOAD),
    "swin_torchvision": vision("swin_v2_t", 64),
    "vit": timm("test_vit", 160, batches=(2, 3)),
    "efficientnet": timm("test_efficientnet", 64, 96, batches=(2, 1)),
    "same_padding": timm("tf_mobilenetv3_small_minimal_100", 65),
    "convnext": timm("test_convnext", 64, 96, batches=(2, 1)),
    "nfnet": timm("test_nfnet", 64),
    "byobnet": timm("test_byobnet", 64),
    "mambaout": timm("test_mambaout", 64),
    "swin": timm("swin_tiny_patch4_window7_224", 112, img_size=112, embed_dim=24, depths=(2, 2)),
    "mobilevit": timm("mobilevit_xxs", 96),
    "levit": timm("levit_128s", 224, depth=(1, 1, 1)),
    "mixer": timm("mixer_s32_224", 64, img_size=64),
    "poolformer": timm("poolformer_s12", 64),
    "edgenext": timm("edgenext_xx_small", 64),
    "ghostnet": timm("ghostnetv2_100", 64),
    "eva": timm("eva02_tiny_patch14_224", 56, img_size=56, depth=2),
    "halonet": timm("eca_halonext26ts", 256),
    "volo": timm("volo_d1_224", 64, img_size=64),
    "bert": hub("bert", **TEXT),
    "roberta": hub("roberta", **TEXT),
    "distilbert": hub("distilbert", vocab_size=96, dim=32, n_layers=2, n_heads=4, hidden_dim=48),
    "albert": hub("albert", embedding_size=16, **TEXT),
    "mpnet": hub("mpnet", **TEXT),
    "deberta": hub("deberta-v2", relative_attention=True, pos_att_type=["p2c", "c2p"], **TEXT),
    "modernbert": hub("modernbert", local_attention=8, **TEXT),
    "convbert": hub("convbert", embedding_size=32, **TEXT),
    "gpt2": causal("gpt2", vocab_size=96, n_embd=32, n_layer=2, n_head=4),
    "llama": causal("llama", **DECODER),
    "qwen3": causal("qwen3", **DECODER),
    "gemma2": causal("gemma2", sliding_window=4, **DECODER),
    "mixtral": causal("mixtral", num_local_experts=4, **DECODER),
    "phi": causal("phi", **TEXT),
    "bloom": causal("bloom", vocab_size=96, hidden_size=32, n_layer=2, n_head=4),
    "gptj": causal("gptj", vocab_size=96, n_embd=32, n_layer=2, n_head=4, rotary_dim=4),
    "t5": hub("t5", translations, vocab_size=96, d_model=32, d_kv=8, d_ff=48, num_layers=1),
    "bart": hub("bart", translations, **BOTH),
    "whisper": hub("whisper", speech, num_mel_bins=8, max_source_positions=20, **BOTH),
    "wav2vec2": hub("wav2vec2", waves, **WAV2VEC),
    "wavlm": hub("wavlm", waves, **WAV2VEC),
    "clip_text": hub("clip_text_model", **TEXT),
    "siglip": hub("siglip_vision_model", pixels(), **PATCHES),
    "dinov2": hub("dinov2", pixels(48), **PATCHES),
    "beit": hub("beit", pixels(), use_relative_position_bias=True, **PATCHES),
    "segformer": hub("segformer", pixels(64), "AutoModelForSemanticSegmentation", depths=[1] * 4),
    "lstm": sequences(lambda: nn.LSTM(6, 10, 2, bidirectional=True), (5, 2, 6), (5, 3, 6)),
    "gru": sequences(lambda: nn.GRU(6, 10, 2, batch_first=True), (2, 5, 6), (3, 5, 6)),
    "rnn": sequences(lambda: nn.RNN(6, 10, nonlinearity="relu"), (5, 2, 6)),
    "transformer": transformer,
    "unet": lambda: (UNet(), images(16, 24, batches=(2, 1))),
}


def build(name):
    """With running statistics, biases and scales that are not the neutral ones they start as."""
    torch.manual_seed(0)
    model, calls = ARCHITECTURES[name]()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.numel() > 1 and parameter.std() == 0:
                parameter += torch.randn_like(parameter) * 0.1
        norms = [m for m in model.eval().modules() if hasattr(m, "num_batches_tracked")]
        for norm in norms:
            norm.train().momentum = 0.8
        if norms:
            model(**{key: torch.cat([x, x.flip(-1) * 2, -x, x / 2]) for key, x in calls[0].items()})
    return model.eval(), calls


def export(model, calls):
    shapes = {
        name: {
            axis: torch.export.Dim.DYNAMIC
            for axis, size in enumerate(x.shape)
            if any(call[name].shape[axis] != size for call in calls)
        }
        for name, x in calls[0].items()
    }
    return torch.export.export(model, (), calls[0], dynamic_shapes=shapes)
