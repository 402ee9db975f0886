"""GigaCheck's published tensor layout and forward pass, for one text at a time. It shares no code with the package."""

import math

import torch
from torch.nn.functional import layer_norm

HEADS = 8
T = "detr.transformer"


def detr_shapes(features, d, ffn, queries, layers):
    shapes = {f"{T}.query_embed.query_embed.weight": (queries, 2), f"{T}.label_enc.weight": (2, d - 1)}

    def add(name, *shape):
        shapes.update({f"{name}.weight": shape, f"{name}.bias": shape[:1]})

    def add_norm_mlp(name, *widths):
        for block in (0, 1):
            add(f"{name}.layers.{block}.mapper.0", widths[block])
            add(f"{name}.layers.{block}.mapper.2", widths[block + 1], widths[block])

    add_norm_mlp("detr.input_proj", features, d, d)
    add("detr.class_embed", 2, d)
    for i in range(layers):
        encoder, decoder = f"{T}.encoder.layers.{i}", f"{T}.decoder.layers.{i}"
        shapes[f"{encoder}.self_attn.in_proj_weight"] = (3 * d, d)
        shapes[f"{encoder}.self_attn.in_proj_bias"] = (3 * d,)
        for name in (f"{encoder}.self_attn", f"{decoder}.self_attn", f"{decoder}.cross_attn"):
            add(f"{name}.out_proj", d, d)
        for up, down in (
            (f"{encoder}.ffn.mapping.0", f"{encoder}.ffn.mapping.3"),
            (f"{decoder}.linear1", f"{decoder}.linear2"),
        ):
            add(up, ffn, d)
            add(down, d, ffn)
        for name in (f"{encoder}.norm1", f"{encoder}.norm2", *(f"{decoder}.norm{n}" for n in (1, 2, 3))):
            add(name, d)
        for (
            name
        ) in "sa_qcontent sa_qpos sa_kcontent sa_kpos sa_v ca_qcontent ca_kcontent ca_kpos ca_v ca_qpos_sine".split():
            add(f"{decoder}.{name}_proj", d, d)
    add(f"{T}.decoder.layers.0.ca_qpos_proj", d, d)
    add(f"{T}.decoder.norm", d)
    for name, width in (("query_scale", d), ("ref_point_head", d), ("ref_anchor_head", 1)):
        add_norm_mlp(f"{T}.decoder.{name}", d, d, width)
    for block, width in enumerate((d, d, 2)):
        add(f"{T}.decoder.bbox_embed.layers.{block}", width, d)
    return shapes


def sine(values, n, temperature=10000):
    waves = (math.sin, math.cos)
    rows = [[waves[c % 2](2 * math.pi * x / temperature ** (2 * (c // 2) / n)) for c in range(n)] for x in values]
    return torch.tensor(rows, dtype=torch.float64)


def logit(x):
    return (x.clamp(min=0.001) / (1 - x).clamp(min=0.001)).log()


def attend(queries, keys, values):
    """`queries` and `keys` are lists of tensors. Each head takes its share of each, and joins the shares."""
    outputs = []
    for head in range(HEADS):
        q, k = (torch.cat([part.chunk(HEADS, -1)[head] for part in parts], -1) for parts in (queries, keys))
        outputs.append((q @ k.T / math.sqrt(q.shape[-1])).softmax(-1) @ values.chunk(HEADS, -1)[head])
    return torch.cat(outputs, -1)


class Published:
    def __init__(self, weights, layers=3, temperature=10000):
        self.w = {name: weight.double() for name, weight in weights.items()}
        self.layers, self.temperature = layers, temperature

    def linear(self, name, x):
        return x @ self.w[f"{name}.weight"].T + self.w[f"{name}.bias"]

    def norm(self, name, x):
        return layer_norm(x, x.shape[-1:], self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def norm_mlp(self, name, x):
        x = self.linear(f"{name}.layers.0.mapper.2", self.norm(f"{name}.layers.0.mapper.0", x)).relu()
        return self.linear(f"{name}.layers.1.mapper.2", self.norm(f"{name}.layers.1.mapper.0", x))

    def bbox(self, x):
        name = f"{T}.decoder.bbox_embed.layers"
        return self.linear(f"{name}.2", self.linear(f"{name}.1", self.linear(f"{name}.0", x).relu()).relu())

    def classify(self, states):
        """Class probabilities from the state of EOS."""
        hidden = self.linear("classification_head.dense", states[-1].double()).tanh()
        return self.linear("classification_head.out_proj", hidden).softmax(-1)

    def encode(self, states):
        memory = self.norm_mlp("detr.input_proj", states.double())
        tokens, d = memory.shape
        positions = sine([t / (tokens + 1e-6) for t in range(1, tokens + 1)], d)
        for i in range(self.layers):
            at = f"{T}.encoder.layers.{i}"
            wq, wk, wv = self.w[f"{at}.self_attn.in_proj_weight"].chunk(3)
            bq, bk, bv = self.w[f"{at}.self_attn.in_proj_bias"].chunk(3)
            placed = memory + positions
            mixed = attend([placed @ wq.T + bq], [placed @ wk.T + bk], memory @ wv.T + bv)
            memory = self.norm(f"{at}.norm1", memory + self.linear(f"{at}.self_attn.out_proj", mixed))
            fed = self.linear(f"{at}.ffn.mapping.3", self.linear(f"{at}.ffn.mapping.0", memory).relu())
            memory = self.norm(f"{at}.norm2", memory + fed)
        return memory, positions

    def decode(self, i, x, anchor, memory, positions):
        def project(name, value):
            return self.linear(f"{at}.{name}_proj", value)

        at, half = f"{T}.decoder.layers.{i}", x.shape[1] // 2
        s = torch.cat([sine(anchor[:, column].tolist(), half, self.temperature) for column in (0, 1)], -1)
        p = self.norm_mlp(f"{T}.decoder.ref_point_head", s)
        scale = self.norm_mlp(f"{T}.decoder.query_scale", x) if i else 1
        scaled = s * scale * anchor[:, 1:] / self.norm_mlp(f"{T}.decoder.ref_anchor_head", x).sigmoid()
        q, k = project("sa_qcontent", x) + project("sa_qpos", p), project("sa_kcontent", x) + project("sa_kpos", p)
        x = self.norm(f"{at}.norm1", x + project("self_attn.out", attend([q], [k], project("sa_v", x))))
        q, k, where = project("ca_qcontent", x), project("ca_kcontent", memory), project("ca_kpos", positions)
        if i == 0:
            q, k = q + project("ca_qpos", p), k + where
        found = attend([q, project("ca_qpos_sine", scaled)], [k, where], project("ca_v", memory))
        x = self.norm(f"{at}.norm2", x + project("cross_attn.out", found))
        return self.norm(f"{at}.norm3", x + self.linear(f"{at}.linear2", self.linear(f"{at}.linear1", x).relu()))

    def detect(self, states):
        """Each query's start and end, as fractions of the text, and its score."""
        memory, positions = self.encode(states)
        following = self.w[f"{T}.query_embed.query_embed.weight"].sigmoid()
        x = torch.zeros(len(following), memory.shape[1], dtype=torch.float64)
        if f"{T}.label_enc.weight" in self.w:
            x[:, :-1] = self.w[f"{T}.label_enc.weight"][1]
        for i in range(self.layers):
            anchor = following
            x = self.decode(i, x, anchor, memory, positions)
            following = (self.bbox(x) + logit(anchor)).sigmoid()
        h = self.norm(f"{T}.decoder.norm", x)
        centre, width = (self.bbox(h) + logit(anchor)).sigmoid().T
        ends = torch.stack([centre - width / 2, centre + width / 2], -1).clamp(0, 1)
        return ends, self.linear("detr.class_embed", h).softmax(-1)[:, 0]
