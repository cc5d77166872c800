"""The specs of the shipped bundles."""

from monai_superunet.authoring import recipes
from monai_superunet.authoring.spec import BundleSpec, DataSource
from monai_superunet.data.channels import Channels
from monai_superunet.data.scheme import LabelScheme


def _classes(*names: str) -> LabelScheme:
    return LabelScheme.from_values(("background", *names), range(len(names) + 1))


_VESSELS = _classes("vessel")
_CHASE_SOURCE = "https://researchinnovation.kingston.ac.uk/files/40659508/CHASEDB1.zip"
_FRAZ = (
    "Fraz M. M. et al. An ensemble classification-based approach applied to retinal blood vessel "
    "segmentation. IEEE Transactions on Biomedical Engineering 59 (2012)."
)

_DRIVE = BundleSpec(
    name="drive",
    task="Retinal vessels in DRIVE's fundus photographs",
    modality="fundus photograph",
    scheme=_VESSELS,
    recipe=recipes.drive(),
    dataset=DataSource(
        title="DRIVE",
        layout="drive",
        folder="DRIVE",
        source="DRIVE, from https://drive.grand-challenge.org after registering there.",
        terms="DRIVE may be used only by those who got it from its site, and may not be copied.",
        split=(
            "The official 20 training and 20 test images, against the first observer. Two training "
            "images are kept for validation. Test images without labels are predicted, not scored."
        ),
        citations=(
            "Staal J. et al. Ridge-based vessel segmentation in color images of the retina. "
            "IEEE Transactions on Medical Imaging 23 (2004).",
        ),
    ),
    notes=(
        "## The paper's experiment\n\n"
        "This trains the 4.2 M network by the paper's recipe on the 20/20 split of its Table 5:\n\n"
        "```\nsuperunet train DRIVE -o RUN --bundle drive --recipe beeche2022\n```\n\n"
        "The bundle is tested on generated files in DRIVE's layout and formats, not on DRIVE."
    ),
)

_CHASE_DB1 = BundleSpec(
    name="chase_db1",
    task="Retinal vessels in CHASE_DB1's fundus photographs",
    modality="fundus photograph",
    scheme=_VESSELS,
    recipe=recipes.fundus(),
    beeche2022=(0.01, 40),
    dataset=DataSource(
        title="CHASE_DB1, children 1 to 10",
        layout="chase_db1",
        folder="CHASE_DB1",
        source=f"CHASE_DB1, from {_CHASE_SOURCE}, unpacked.",
        terms="CC BY 4.0, as reported by others; check the download page.",
        split=(
            "Children 11 to 14 are the test split, against the first observer. One of children 1 "
            "to 10 is kept for validation."
        ),
        citations=(_FRAZ,),
    ),
    known_failures=(
        "It has seen only children's eyes, from one camera. Lesions may be taken for vessels.",
        "It misses the thin ends of vessels, and side branches a pixel or two wide. It draws the "
        "others a little wider than the observer does.",
        "A vessel under a bright reflection comes out in pieces.",
    ),
    notes=(
        "## Training time\n\n"
        "The time above is from cores that had other work too. On idle ones the command takes 23 "
        "minutes."
    ),
    weights_changes=("First weights", "Finds the eye in any surround, and is trained for longer"),
)

_FUNDUS_VESSELS = BundleSpec(
    name="fundus_vessels",
    task="Retinal vessels in fundus photographs, trained on three cameras",
    modality="fundus photograph",
    scheme=_VESSELS,
    recipe=recipes.any_camera_fundus(),
    dataset=DataSource(
        title="CHASE_DB1, children 1 to 10; HRF, images 1 to 5 of each group; and IDRiD",
        layout="fundus",
        folder="FOLDER_WITH_THE_DATASETS",
        source=(
            f"CHASE_DB1, from {_CHASE_SOURCE}; HRF, from https://www5.cs.fau.de/fileadmin/"
            "research/datasets/fundus-images/all.zip; and IDRiD's segmentation set, from "
            "https://idrid.grand-challenge.org; unpacked into one folder."
        ),
        terms="All CC BY 4.0, as reported by others; check the download pages.",
        split=(
            "CHASE_DB1's children 11 to 14 and HRF's images 6 to 15 are the test split; the scores "
            "here are on those children alone. A tenth of the other subjects are for validation. "
            "IDRiD has no vessel labels, and is used only with `--teacher`. Its 54 training "
            "photographs are then model-labelled, with their lesions as background."
        ),
        citations=(
            _FRAZ,
            "Budai A. et al. Robust vessel segmentation in fundus images. International Journal "
            "of Biomedical Imaging (2013).",
            "Porwal P. et al. Indian Diabetic Retinopathy Image Dataset (IDRiD): a database for "
            "diabetic retinopathy screening research. Data 3 (2018).",
        ),
    ),
    notes=(
        "## The teacher\n\n"
        "`TEACHER` is this bundle as release 0.1 has it, with `tta` on and a `threshold` of 0.35 "
        "in its `inference.json`. The lower threshold is there because that model marks too little "
        "on cameras that it has not seen. The copy of IDRiD was reduced to 1429×949.\n\n"
        "## Other cameras\n\n"
        "These weights have been scored only on a camera that they were trained on. As an estimate "
        "for others, the recipe was trained on one dataset with `--epochs 6 --set test_share=0` "
        "and no teacher, in two processes, and scored on the other:\n\n"
        "| Trained on | Scored on | Dice | At a threshold of 0.45 |\n|---|---|---|---|\n"
        "| HRF, 15 images | CHASE_DB1, children 1 to 10 | 0.786 | 0.791 |\n"
        "| CHASE_DB1, children 1 to 10 | HRF, 15 images | 0.725 | 0.728 |\n\n"
        "The recipe was developed on those images, so both rows lean optimistic. The bundle keeps "
        "a threshold of 0.5, since its teacher's already leans towards marking more.\n\n"
        "## Surrounds and lesions\n\n"
        "The eye is found by its round rim. On three training photographs, a white margin or a lit "
        "room around it costs at most 0.003 of Dice, and haze with a tinted surround 0.005 to "
        "0.021. In IDRiD's 27 test photographs, 6.4% of the pixels of haemorrhage and 1.3% of "
        "those of hard exudate are marked as vessel."
    ),
    known_failures=(
        "It assumes a field of about 30 to 60 degrees. Ultra-wide photographs and close crops "
        "come out at the wrong scale.",
        "On CHASE_DB1's test children it draws vessels wider than the observer does, and marks "
        "18% more pixels.",
        "An eye that spans under 28% of the picture's longer side is not found.",
        "Flame-shaped haemorrhages that run along a vessel are taken for vessels, as the optic "
        "disc's rim may be.",
        "Capillaries are missed, since the field of view is reduced to the working size.",
    ),
    weights_changes=("First weights", "Finds the eye in any surround, at half the cost"),
)

_ROSE = BundleSpec(
    name="rose",
    task="Retinal vessels in ROSE-1's OCT angiograms",
    modality="OCT angiogram",
    scheme=_VESSELS,
    in_channels=1,
    enhance=False,
    recipe=recipes.thin_structures(),
    dataset=DataSource(
        title="ROSE-1",
        layout="rose",
        folder="ROSE-1",
        source="ROSE-1, on request from https://zenodo.org/records/12775880.",
        terms="ROSE is given out on request, under its authors' terms.",
        split=(
            "The official 30 training and 9 test images of the superficial layer, `SVC`. For "
            "another layer, give its own folder."
        ),
        citations=(
            "Ma Y. et al. ROSE: a retinal OCT-angiography vessel segmentation dataset and new "
            "model. IEEE Transactions on Medical Imaging 40 (2021).",
        ),
    ),
    notes="The bundle is tested on generated files in ROSE-1's layout, not on ROSE.",
)

_KVASIR_SEG = BundleSpec(
    name="kvasir_seg",
    task="Polyps in colonoscopy images",
    modality="endoscopic image",
    scheme=_classes("polyp"),
    recipe=recipes.endoscopy(),
    beeche2022=(0.0001, 30),
    dataset=DataSource(
        title="Kvasir-SEG",
        layout="kvasir_seg",
        folder="Kvasir-SEG",
        source="Kvasir-SEG, from https://datasets.simula.no/downloads/kvasir-seg.zip, unpacked.",
        terms="For research and education only.",
        weights_terms="Non-commercial: research and education only, as the data is.",
        split=(
            "Every fifth image by sorted name, from the first, is the test split. The data does "
            "not say which images share a patient."
        ),
        citations=(
            "Jha D. et al. Kvasir-SEG: a segmented polyp dataset. MultiMedia Modeling (2020).",
        ),
    ),
    known_failures=(
        "Every training image has a polyp, so it may mark something in an image that has none.",
        "It fails outright, with Dice under 0.5, on 15 of the 200 test images, and marks nothing "
        "in 3 of them; the median is 0.94.",
        "It misses small and flat polyps, and outlines only the raised part of a spreading one. "
        "It takes stool, a fold or a bright bulge of the wall for a polyp.",
    ),
    weights_changes=("First weights", "Trained for longer, and averages over mirror images"),
    notes=(
        "## A larger network\n\n"
        "With an ImageNet encoder and mirroring, release 0.1 reaches test Dice 0.910 in 15 minutes "
        "on two cores of an AMD EPYC with bfloat16. That is about 2,500 steps; a slower CPU needs "
        "more minutes for them. Its 15 M parameters are not in the package.\n\n"
        "```\nsuperunet train Kvasir-SEG -o RUN --bundle kvasir_seg --network super_unet_resnet18 "
        "\\\n    --pretrained --minutes 15 --set 'working_size=[192,192]' --set tta=true\n```"
    ),
)

_ISIC2017 = BundleSpec(
    name="isic2017",
    task="Skin lesions in dermoscopy images",
    modality="dermoscopic image",
    scheme=_classes("lesion"),
    recipe=recipes.dermoscopy(),
    beeche2022=(0.01, 100),
    dataset=DataSource(
        title="ISIC 2017",
        layout="isic2017",
        folder="ISIC2017",
        source=(
            "ISIC 2017's image and Part 1 ground-truth archives, from "
            "https://challenge.isic-archive.com/data/#2017, unpacked into one folder."
        ),
        terms="CC0, as reported by others; check the download page.",
        split=(
            "The official training, validation and test sets, less any image that has a copy in a "
            "later set. The weights and scores come from a copy reduced to 256×192."
        ),
        citations=(
            "Codella N. et al. Skin lesion analysis toward melanoma detection: a challenge at the "
            "2017 International Symposium on Biomedical Imaging. ISBI (2018).",
        ),
    ),
    known_failures=(
        "It outlines a lesion, and says nothing of whether that is malignant.",
        "Dice is under 0.5 on 45 of the 600 test images; the median is 0.91. It leaves out pale "
        "rims around a dark centre, and is misled by hair, ink marks and faint lesions.",
    ),
    notes=(
        "## Near-copies\n\n"
        "Ten test images have a near-copy among the images that these weights were trained or "
        "validated on. The Dice of the other 590 is 0.842. New runs leave such copies out.\n\n"
        "## Threshold and mirroring\n\n"
        "The epoch was chosen at a threshold of 0.5, with no mirroring or averaging of weights. "
        "The threshold of 0.4 and the mirroring were chosen afterwards on the validation set, "
        "whose Dice they raise to 0.879. Without them the test Dice is 0.827."
    ),
)

_HIPPOCAMPUS = BundleSpec(
    name="hippocampus",
    task="The anterior and posterior hippocampus in cropped T1 MRI",
    modality="MRI",
    scheme=_classes("anterior", "posterior"),
    spatial_dims=3,
    in_channels=1,
    recipe=recipes.hippocampus(),
    dataset=DataSource(
        title="Medical Segmentation Decathlon, Task 4",
        layout="hippocampus",
        folder="Task04_Hippocampus",
        source=(
            "The Medical Segmentation Decathlon's Task 4, from https://msd-for-monai.s3-us-west-2."
            "amazonaws.com/Task04_Hippocampus.tar, unpacked."
        ),
        terms="CC BY-SA 4.0, as reported by others; check the download page.",
        weights_terms="CC BY-SA 4.0, as the data is.",
        split=(
            "Volumes 2k − 1 and 2k appear to be one person's two sides, and stay together as "
            "subject k. Subjects divisible by 5 are the test split."
        ),
        citations=(
            "Antonelli M. et al. The Medical Segmentation Decathlon. Nature Communications 13 "
            "(2022).",
        ),
    ),
    known_failures=(
        "It needs a crop of about 35×50×35 mm around one hippocampus. On a whole head it marks "
        "much else.",
        "Its worst test volume scores 0.79. The posterior part scores 0.873, and the anterior "
        "0.893.",
    ),
)

_SARCOMA = BundleSpec(
    name="sarcoma",
    task="Soft-tissue sarcomas in PET/CT that is cropped around the tumour",
    modality="CT and PET",
    scheme=_classes("tumour"),
    spatial_dims=3,
    in_channels=2,
    channels=Channels.from_config({"ct": "ct", "pet": "pet"}, "ct"),
    recipe=recipes.sarcoma(),
    dataset=DataSource(
        title="Soft-tissue Sarcoma, as prepared by IBSI",
        layout="sarcoma",
        folder="Sarcoma",
        source=(
            "The Cancer Imaging Archive's Soft-tissue Sarcoma collection, as the Image Biomarker "
            "Standardisation Initiative (IBSI) prepared it: `ibsi_validation/nifti` in "
            "https://github.com/theibsi/data_sets."
        ),
        terms="CC BY 3.0.",
        split=(
            "Patients whose number is divisible by 4 are the test split. IBSI cropped every scan "
            "to 5 cm around the tumour. The weights and scores come from a copy whose CT and "
            "labels were halved in plane, to about 2 mm."
        ),
        citations=(
            "Vallières M. et al. A radiomics model from joint FDG-PET and MRI texture features for "
            "the prediction of lung metastases in soft-tissue sarcomas of the extremities. Physics "
            "in Medicine and Biology 60 (2015).",
            "Clark K. et al. The Cancer Imaging Archive (TCIA): maintaining and operating a public "
            "information repository. Journal of Digital Imaging 26 (2013).",
        ),
    ),
    notes=(
        "## Against nnU-Net's network\n\n"
        "With `--network dynunet` in the same command, and so the same plan and 15 minutes, the "
        "test Dice is 0.766 ± 0.170, after 288 steps. That is one seed and 12 patients, and "
        "`dynunet` had the higher validation Dice, 0.628, so it does not settle which is better. "
        "The recipe was chosen on 13 of the other 39 patients."
    ),
    known_failures=(
        "Its scans were cropped to 5 cm around the tumour, so it outlines a tumour and does not "
        "find one. In a whole-body scan it may mark the brain, the heart or the bladder instead.",
        "It keeps only the largest component, so a second tumour is removed. The case is flagged "
        "if that is a quarter the size of the first or more.",
        "Its test patients score 0.67 to 0.91, but its four validation patients average 0.56. "
        "Expect some outright failures.",
    ),
)

SPECS = {
    spec.name: spec
    for spec in (
        *(_DRIVE, _CHASE_DB1, _FUNDUS_VESSELS, _ROSE, _KVASIR_SEG, _ISIC2017),
        *(_HIPPOCAMPUS, _SARCOMA),
    )
}
