import numpy as np
import pytest
import timm
import torch
from PIL import Image
from timm.utils import AttentionExtract

from helpers import picture
from shiftset import ShiftsetError
from shiftset.encoders.embedder import Embedder
from shiftset.encoders.libraries import ClassTokenViT
from shiftset.encoders.spec import Spec
from shiftset.encoders.zoom import Square, find_subjects
from shiftset.params import Embed, Params
from shiftset.params.models import DINO, Encoder
from test_embed import embed, saved_by_timm


def attention_on(rows, columns):
    attention = np.full((16, 16), 0.1)
    attention[rows, columns] = 1
    return attention.reshape(1, -1)


def test_the_square_around_a_subject_by_hand():
    """Six patches of sixteen, evenly weighted, have a standard deviation of 0.375 / √12."""
    (square,) = find_subjects(attention_on(slice(2, 6), slice(8, 14)))
    assert square == pytest.approx((11 / 16 - 0.5, 4 / 16 - 0.5, 4.5 * 0.375 / 12**0.5))
    assert find_subjects(attention_on(0, 0))[0].side == 0.35
    assert find_subjects(attention_on(slice(2, 14), slice(2, 14))) == [None]


def test_a_square_is_cut_from_the_whole_photo_and_stays_inside_it():
    columns = Image.fromarray(np.tile(np.arange(200, dtype=np.uint8), (100, 1)))
    cut = np.asarray(Square(across=0.45, down=0.45, side=0.4).cut_from(columns))
    assert (cut.shape, cut[0, 0]) == ((40, 40), 125)


def test_the_embedding_and_the_attention_are_timms(monkeypatch):
    monkeypatch.setattr(timm.layers.attention, "use_fused_attn", lambda: False)
    torch.manual_seed(0)
    model, pixels = timm.create_model("test_vit", num_classes=0, qk_norm=True).eval(), torch.randn(2, 3, 160, 160)
    with torch.no_grad():
        ours = ClassTokenViT(model)(pixels)
        (theirs,) = AttentionExtract(model, ["blocks.5.attn.attn_drop"], method="hook")(pixels).values()
        assert torch.allclose(ours["embedding"], torch.nn.functional.normalize(model(pixels)), atol=1e-5)
    assert torch.allclose(ours["attention"], theirs[:, :, 0, 1:].mean(dim=1), atol=1e-6)


@pytest.mark.slow
def test_a_small_subject_is_embedded_as_if_it_filled_the_photo(tmp_path):
    subject, wide = picture(0, (224, 224)), Image.new("RGB", (900, 640), (110, 150, 200))
    wide.paste(subject.resize((160, 160)), (520, 120))
    files = [str(tmp_path / name) for name in ("wide.png", "close.png", "broken.png")]
    wide.save(files[0])
    wide.crop((488, 88, 712, 312)).save(files[1])
    (tmp_path / "broken.png").write_text("no photo")
    settings, zoomed = Embed(cache=str(tmp_path / "cache"), precision="float32"), Encoder(name=DINO, zoom=True)

    closer, problems, _ = embed(settings, files, zoomed)
    whole, _, computed_again = embed(settings, files, Encoder(name=DINO))
    assert closer["embedding"][0] @ whole["embedding"][1] > whole["embedding"][0] @ whole["embedding"][1] + 0.1
    assert (problems, computed_again, embed(settings, files, zoomed)[2]) == (["", "", "not an image"], 0, 0)


def test_a_model_without_attention_is_refused(tmp_path, tiny):
    picture(0).save(file := str(tmp_path / "a.jpg"))
    encoder = saved_by_timm(tmp_path, "test_resnet").model_copy(update={"zoom": True})
    with pytest.raises(ShiftsetError, match="cannot zoom"):
        embed(tiny, [file], encoder)


def test_only_dinos_probe_zooms_by_default_and_a_stored_one_stays_as_it_was(tiny):
    def zooms(**dino):
        return Params.model_validate({"train": {"dino": dino}}).train.sections["dino"].encoders()[0].zoom

    assert [zooms(), zooms(zoom=False), zooms(encoder="resnet50")] == [True, False, False]
    assert not Params().clean.second_encoder.zoom
    record = Embedder(tiny, Encoder(name=DINO, zoom=True)).spec.record()
    assert Spec.from_record(record).zoom
    del record["zoom"]
    assert not Spec.from_record(record).zoom
