"""The servers that a user could assemble: LitServe around an engine, with regard's wire format.

It runs in the peers' own environment. Converted models are kept in the working folder.
"""

import argparse
import io
import os
from pathlib import Path

import litserve
import numpy as np
import torch
import transformers
from fastapi import Request, UploadFile
from PIL import Image

MAX_TOKENS = 256

# OpenVINO's converter and NNCF report usage unless they believe that they run in CI.
os.environ["CI"] = "true"


class Peer(litserve.LitAPI):
    def __init__(self, options, path):
        timeout_s = 0.01 if options.batch > 1 else 0
        super().__init__(max_batch_size=options.batch, batch_timeout=timeout_s, api_path=path)
        self.source, self.engine = options.source, options.engine
        self.kind, self.calibration = options.device, options.calibration
        self.threads = max(1, len(os.sched_getaffinity(0)) // options.workers)
        self.converted = Path(f"{self.engine}-{self.source.replace('/', '-')}").resolve()

    def batch(self, inputs):
        return list(inputs)

    def predict(self, inputs):
        with torch.inference_mode():
            return self.run(inputs) if self.max_batch_size > 1 else self.run([inputs])[0]


class Classifier(Peer):
    def convert(self):
        if self.engine.startswith("openvino") and not self.converted.exists():
            import openvino

            model = transformers.AutoModelForImageClassification.from_pretrained(self.source)
            example = torch.zeros(1, 3, 224, 224)
            converted = openvino.convert_model(model, example_input=example, input=example.shape)
            if self.engine == "openvino-int8":
                converted = self.quantize(converted)
            openvino.save_model(converted, self.converted / "model.xml", compress_to_fp16=False)

    def quantize(self, model):
        """NNCF's recipe for transformers, which includes SmoothQuant."""
        import nncf

        processor = self.load_processor()
        photos = (Image.open(x).convert("RGB") for x in sorted(self.calibration.glob("*.JPEG")))
        inputs = [processor(photo, return_tensors="np").pixel_values for photo in photos]
        return nncf.quantize(model, nncf.Dataset(inputs), model_type=nncf.ModelType.TRANSFORMER)

    def load_processor(self):
        return transformers.AutoImageProcessor.from_pretrained(self.source, backend="pil")

    def setup(self, device):
        torch.set_num_threads(self.threads)
        self.processor = self.load_processor()
        self.labels = transformers.AutoConfig.from_pretrained(self.source).id2label
        if self.engine.startswith("openvino"):
            import openvino

            # OpenVINO chooses bf16 by itself on a processor that has it.
            settings = {"INFERENCE_NUM_THREADS": self.threads, "ENABLE_CPU_PINNING": False}
            compiled = openvino.compile_model(self.converted / "model.xml", "CPU", settings)
            self.forward = lambda x: np.concatenate([compiled(each[None])[0] for each in x])
        else:
            where = device, torch.float16 if self.kind == "cuda" else torch.float32
            model = transformers.AutoModelForImageClassification.from_pretrained(self.source)
            model.to(*where)
            self.forward = lambda x: (
                model(torch.from_numpy(x).to(*where)).logits.cpu().float().numpy()
            )

    def decode_request(self, request: UploadFile):
        return Image.open(io.BytesIO(request.file.read())).convert("RGB")

    def run(self, images):
        logits = self.forward(self.processor(images, return_tensors="np").pixel_values)
        scores, indices = (x.tolist() for x in torch.from_numpy(logits).softmax(1).topk(5))
        return [
            [{"label": self.labels[i], "score": s, "index": i} for s, i in zip(*row, strict=True)]
            for row in zip(scores, indices, strict=True)
        ]


class Translator(Peer):
    def convert(self):
        if self.engine == "ctranslate2" and not self.converted.exists():
            from ctranslate2.converters import TransformersConverter

            TransformersConverter(self.source).convert(str(self.converted), quantization="int8")

    def setup(self, device):
        torch.set_num_threads(self.threads)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.source)
        if self.engine == "ctranslate2":
            import ctranslate2

            self.model = ctranslate2.Translator(
                str(self.converted), compute_type="int8", intra_threads=self.threads
            )
        else:
            self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(self.source)
            self.model.to(device, torch.bfloat16 if self.kind == "cuda" else torch.float32)
        tasks = transformers.AutoConfig.from_pretrained(self.source).task_specific_params
        self.prefix = tasks["translation_en_to_de"]["prefix"]

    def decode_request(self, request: Request):
        return self.prefix + request["q"]

    def run(self, texts):
        tokenizer = self.tokenizer
        if self.engine == "ctranslate2":
            sources = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(texts).input_ids]
            found = self.model.translate_batch(sources, beam_size=1, max_decoding_length=MAX_TOKENS)
            outputs = [tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in found]
        else:
            inputs = tokenizer(texts, padding=True, return_tensors="pt").to(self.model.device)
            # regard's limit, which matters where random weights never end a sentence.
            limit = min(3 * inputs.input_ids.shape[1] + 16, MAX_TOKENS)
            outputs = self.model.generate(**inputs, max_new_tokens=limit)
        decoded = tokenizer.batch_decode(outputs, skip_special_tokens=True)
        return [{"translatedText": text} for text in decoded]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", choices=["/classify", "/translate"])
    parser.add_argument("source")
    engines = ["transformers", "openvino", "openvino-int8", "ctranslate2"]
    parser.add_argument("engine", choices=engines)
    parser.add_argument("--calibration", type=Path, help="a folder of photos, for int8")
    for option in ("--workers", "--batch", "--port"):
        parser.add_argument(option, type=int, required=True)
    parser.add_argument("--fronts", type=int, default=1, help="HTTP processes")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    api = (Classifier if options.path == "/classify" else Translator)(options, options.path)
    api.convert()
    server = litserve.LitServer(
        api,
        accelerator=options.device,
        devices=1,
        workers_per_device=options.workers,
        timeout=False,
    )
    server.run(
        host="127.0.0.1",
        port=options.port,
        num_api_servers=options.fronts,
        log_level="warning",
        generate_client_file=False,
    )


if __name__ == "__main__":
    main()
